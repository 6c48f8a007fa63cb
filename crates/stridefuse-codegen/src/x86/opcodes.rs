//! The vector instructions, each in its VEX and its EVEX encoding.
//!
//! A pair of opcodes is for 32-bit and for 64-bit lanes, or if its name says so for narrow ones, of
//! 8 and of 16 bits.

#![cfg_attr(rustfmt, rustfmt::skip)]

use iced_x86::Code::{self, *};

use super::isa::Opcode;

pub type Pair = [Opcode; 2];

const fn both(vex: Code, evex: Code) -> Opcode { Opcode { vex, evex, scales: true } }
const fn vex(code: Code) -> Opcode { both(code, INVALID) }
const fn evex(code: Code) -> Opcode { both(INVALID, code) }
/// An instruction on xmm registers alone.
const fn xmm(vex: Code, evex: Code) -> Opcode { Opcode { vex, evex, scales: false } }
/// An instruction on mask registers alone.
const fn mask(code: Code) -> Opcode { xmm(INVALID, code) }

// Floats.
pub const FADD: Pair = [both(VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er)];
pub const FSUB: Pair = [both(VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er)];
pub const FMUL: Pair = [both(VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er)];
pub const FDIV: Pair = [both(VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er)];
pub const FMIN: Pair = [both(VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae), both(VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae)];
pub const FMAX: Pair = [both(VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae), both(VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae)];
pub const SQRT: Pair = [both(VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er), both(VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er)];
pub const ROUND: Pair = [both(VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae), both(VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae)];
pub const FCOMPARE: Pair = [both(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae), both(VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae)];
pub const CLASSIFY: Opcode = evex(EVEX_Vfpclassps_kr_k1_zmmm512b32_imm8);

// Fused multiply-adds, in the orders 132, 213 and 231.
pub const MUL_ADD: [Pair; 3] = [
    [both(VEX_Vfmadd132ps_ymm_ymm_ymmm256, EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfmadd132pd_ymm_ymm_ymmm256, EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er)],
    [both(VEX_Vfmadd213ps_ymm_ymm_ymmm256, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er)],
    [both(VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er)],
];
pub const MUL_SUB: [Pair; 3] = [
    [both(VEX_Vfmsub132ps_ymm_ymm_ymmm256, EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfmsub132pd_ymm_ymm_ymmm256, EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er)],
    [both(VEX_Vfmsub213ps_ymm_ymm_ymmm256, EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfmsub213pd_ymm_ymm_ymmm256, EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er)],
    [both(VEX_Vfmsub231ps_ymm_ymm_ymmm256, EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfmsub231pd_ymm_ymm_ymmm256, EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er)],
];
pub const NEG_MUL_ADD: [Pair; 3] = [
    [both(VEX_Vfnmadd132ps_ymm_ymm_ymmm256, EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfnmadd132pd_ymm_ymm_ymmm256, EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er)],
    [both(VEX_Vfnmadd213ps_ymm_ymm_ymmm256, EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfnmadd213pd_ymm_ymm_ymmm256, EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er)],
    [both(VEX_Vfnmadd231ps_ymm_ymm_ymmm256, EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er), both(VEX_Vfnmadd231pd_ymm_ymm_ymmm256, EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er)],
];

// Integers.
pub const ADD: Pair = [both(VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64)];
pub const SUB: Pair = [both(VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64)];
pub const MUL: Pair = [both(VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32), evex(EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64)];
pub const MUL_HALVES: Opcode = both(VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64);
pub const MIN: Pair = [both(VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32), evex(EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64)];
pub const MAX: Pair = [both(VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32), evex(EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64)];
pub const EQUAL: Pair = [both(VEX_Vpcmpeqd_ymm_ymm_ymmm256, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32), both(VEX_Vpcmpeqq_ymm_ymm_ymmm256, EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64)];
pub const GREATER: Pair = [both(VEX_Vpcmpgtd_ymm_ymm_ymmm256, EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32), both(VEX_Vpcmpgtq_ymm_ymm_ymmm256, EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64)];

// Narrow integers, which both widths do in the VEX encoding. Only short dots add words in EVEX.
pub const NARROW_ADD: Pair = [vex(VEX_Vpaddb_ymm_ymm_ymmm256), both(VEX_Vpaddw_ymm_ymm_ymmm256, EVEX_Vpaddw_zmm_k1z_zmm_zmmm512)];
pub const NARROW_SUB: Pair = [vex(VEX_Vpsubb_ymm_ymm_ymmm256), vex(VEX_Vpsubw_ymm_ymm_ymmm256)];
pub const NARROW_MIN: Pair = [vex(VEX_Vpminsb_ymm_ymm_ymmm256), vex(VEX_Vpminsw_ymm_ymm_ymmm256)];
pub const NARROW_MAX: Pair = [vex(VEX_Vpmaxsb_ymm_ymm_ymmm256), vex(VEX_Vpmaxsw_ymm_ymm_ymmm256)];
pub const NARROW_EQUAL: Pair = [vex(VEX_Vpcmpeqb_ymm_ymm_ymmm256), vex(VEX_Vpcmpeqw_ymm_ymm_ymmm256)];
pub const NARROW_GREATER: Pair = [vex(VEX_Vpcmpgtb_ymm_ymm_ymmm256), vex(VEX_Vpcmpgtw_ymm_ymm_ymmm256)];
pub const WORD_MUL: Opcode = vex(VEX_Vpmullw_ymm_ymm_ymmm256);
pub const WORD_LEFT: Opcode = vex(VEX_Vpsllw_ymm_ymm_imm8);
pub const WORD_RIGHT: Opcode = vex(VEX_Vpsrlw_ymm_ymm_imm8);
pub const WORD_RIGHT_SIGNED: Opcode = vex(VEX_Vpsraw_ymm_ymm_imm8);
pub const WORD_FROM_U8: Opcode = vex(VEX_Vpmovzxbw_ymm_xmmm128);
pub const WORD_FROM_I8: Opcode = vex(VEX_Vpmovsxbw_ymm_xmmm128);
pub const BLEND_BYTES: Opcode = vex(VEX_Vpblendvb_ymm_ymm_ymmm256_ymm);

// Bits.
pub const AND: Pair = [both(VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandq_zmm_k1z_zmm_zmmm512b64)];
pub const NOT_AND: Pair = [both(VEX_Vpandn_ymm_ymm_ymmm256, EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpandn_ymm_ymm_ymmm256, EVEX_Vpandnq_zmm_k1z_zmm_zmmm512b64)];
pub const OR: Pair = [both(VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vporq_zmm_k1z_zmm_zmmm512b64)];
pub const XOR: Pair = [both(VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxorq_zmm_k1z_zmm_zmmm512b64)];
pub const TRUTH_TABLE: Pair = [evex(EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8), evex(EVEX_Vpternlogq_zmm_k1z_zmm_zmmm512b64_imm8)];
pub const NO_COMMON_BIT: Pair = [evex(EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32), evex(EVEX_Vptestnmq_kr_k1_zmm_zmmm512b64)];
pub const LEFT: Pair = [both(VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8), both(VEX_Vpsllq_ymm_ymm_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8)];
pub const RIGHT: Pair = [both(VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8), both(VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8)];
pub const RIGHT_SIGNED: Pair = [both(VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8), evex(EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8)];
pub const LEFT_BY: Pair = [both(VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64)];
pub const RIGHT_BY: Pair = [both(VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32), both(VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64)];

// Masks in vector registers.
pub const BLEND_BY_SIGN: Opcode = vex(VEX_Vblendvps_ymm_ymm_ymmm256_ymm);
pub const TEST_SIGNS: Opcode = vex(VEX_Vtestps_ymm_ymmm256);

// Masks in mask registers.
pub const BLEND: Pair = [evex(EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32), evex(EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64)];
pub const MASK_TO_LANES: Pair = [evex(EVEX_Vpmovm2d_zmm_kr), evex(EVEX_Vpmovm2q_zmm_kr)];
pub const LANES_TO_MASK: Pair = [evex(EVEX_Vpmovd2m_kr_zmm), evex(EVEX_Vpmovq2m_kr_zmm)];
pub const MASK_AND: Opcode = mask(VEX_Kandw_kr_kr_kr);
pub const MASK_NOT_AND: Opcode = mask(VEX_Kandnw_kr_kr_kr);
pub const MASK_OR: Opcode = mask(VEX_Korw_kr_kr_kr);
pub const MASK_XOR: Opcode = mask(VEX_Kxorw_kr_kr_kr);
pub const MASK_NOT_16: Opcode = mask(VEX_Knotw_kr_kr);
pub const MASK_NOT_8: Opcode = mask(VEX_Knotb_kr_kr);
pub const MASK_LOW_8: Opcode = mask(VEX_Kmovb_kr_km8);
pub const MASK_RIGHT: Opcode = mask(VEX_Kshiftrw_kr_kr_imm8);
pub const MASK_JOIN_8: Opcode = mask(VEX_Kunpckbw_kr_kr_kr);
pub const MASK_TEST: Opcode = mask(VEX_Kortestw_kr_kr);
pub const MASK_LOAD: Opcode = mask(VEX_Kmovw_kr_km16);
pub const MASK_STORE: Opcode = mask(VEX_Kmovw_m16_kr);

// Conversions.
pub const INT_TO_FLOAT: Pair = [both(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er), evex(EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er)];
pub const FLOAT_TO_INT: Pair = [both(VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae), evex(EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae)];
pub const UNSIGNED_TO_FLOAT: Pair = [evex(EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er), evex(EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er)];
pub const FLOAT_TO_UNSIGNED: Pair = [evex(EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae), evex(EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae)];
pub const PROMOTE: Opcode = both(VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae);
pub const DEMOTE: Opcode = both(VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er);
pub const FROM_F16: Opcode = both(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
pub const TO_F16: Opcode = both(VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae);
pub const TO_BF16: Opcode = evex(EVEX_Vcvtneps2bf16_ymm_k1z_zmmm512b32);
pub const TWO_TO_BF16: Opcode = evex(EVEX_Vcvtne2ps2bf16_zmm_k1z_zmm_zmmm512b32);
pub const FROM_U8: Opcode = both(VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128);
pub const FROM_I8: Opcode = both(VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128);
pub const FROM_U16: Opcode = both(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256);
pub const FROM_I16: Opcode = both(VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256);
pub const FROM_U32: Opcode = both(VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256);
pub const FROM_I32: Opcode = both(VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256);
pub const TO_BYTES: Opcode = evex(EVEX_Vpmovdb_xmmm128_k1z_zmm);
pub const TO_WORDS: Opcode = evex(EVEX_Vpmovdw_ymmm256_k1z_zmm);
pub const PACK_U16: Opcode = vex(VEX_Vpackusdw_ymm_ymm_ymmm256);
pub const PACK_I16: Opcode = vex(VEX_Vpackssdw_ymm_ymm_ymmm256);
pub const PACK_U8: Opcode = vex(VEX_Vpackuswb_ymm_ymm_ymmm256);
pub const PACK_I8: Opcode = vex(VEX_Vpacksswb_ymm_ymm_ymmm256);

// Products of bytes.
pub const DOT_BF16: Opcode = evex(EVEX_Vdpbf16ps_zmm_k1z_zmm_zmmm512b32);
pub const DOT_BYTES: Opcode = both(VEX_Vpdpbusd_ymm_ymm_ymmm256, EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32);
pub const PAIRS_OF_BYTES: Opcode = both(VEX_Vpmaddubsw_ymm_ymm_ymmm256, EVEX_Vpmaddubsw_zmm_k1z_zmm_zmmm512);
pub const PAIRS_OF_WORDS: Opcode = both(VEX_Vpmaddwd_ymm_ymm_ymmm256, EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512);

// Shuffles.
pub const PERMUTE: Pair = [both(VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32), evex(EVEX_Vpermq_zmm_k1z_zmm_zmmm512b64)];
pub const PERMUTE_TWO: Pair = [evex(EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32), evex(EVEX_Vpermt2q_zmm_k1z_zmm_zmmm512b64)];
pub const PERMUTE_TWO_WORDS: Opcode = evex(EVEX_Vpermt2w_zmm_k1z_zmm_zmmm512);
pub const PERMUTE_QUARTERS: Opcode = vex(VEX_Vpermq_ymm_ymmm256_imm8);
pub const PERMUTE_HALVES: Opcode = vex(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8);
pub const SHUFFLE_ONE: Opcode = both(VEX_Vpshufd_ymm_ymmm256_imm8, EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8);
pub const SHUFFLE_TWO: Opcode = vex(VEX_Vshufps_ymm_ymm_ymmm256_imm8);
pub const SHUFFLE_BYTES: Opcode = vex(VEX_Vpshufb_ymm_ymm_ymmm256);
/// For the lower and the upper half of each piece, in elements of 1, 2, 4 and 8 bytes.
pub const UNPACK: [[Opcode; 4]; 2] = [
    [vex(VEX_Vpunpcklbw_ymm_ymm_ymmm256), vex(VEX_Vpunpcklwd_ymm_ymm_ymmm256), vex(VEX_Vunpcklps_ymm_ymm_ymmm256), vex(VEX_Vunpcklpd_ymm_ymm_ymmm256)],
    [vex(VEX_Vpunpckhbw_ymm_ymm_ymmm256), vex(VEX_Vpunpckhwd_ymm_ymm_ymmm256), vex(VEX_Vunpckhps_ymm_ymm_ymmm256), vex(VEX_Vunpckhpd_ymm_ymm_ymmm256)],
];
pub const BLEND_LANES: Opcode = vex(VEX_Vpblendd_ymm_ymm_ymmm256_imm8);
pub const EXTRACT_XMM: Opcode = both(VEX_Vextracti128_xmmm128_ymm_imm8, EVEX_Vextracti32x4_xmmm128_k1z_zmm_imm8);
pub const EXTRACT_YMM: Opcode = evex(EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8);
pub const INSERT_XMM: Opcode = both(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8);
pub const INSERT_YMM: Opcode = evex(EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8);

// Loads and stores. An array of four is for elements of 1, 2, 4 and 8 bytes.
pub const LOAD: Pair = [both(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512), both(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512)];
pub const STORE: Pair = [both(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm), both(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovupd_zmmm512_k1z_zmm)];
pub const STORE_WORDS: Opcode = both(VEX_Vmovdqu_ymmm256_ymm, EVEX_Vmovdqu16_zmmm512_k1z_zmm);
pub const STORE_FIRST: Pair = [xmm(VEX_Vmovd_rm32_xmm, EVEX_Vmovd_rm32_xmm), xmm(VEX_Vmovq_xmmm64_xmm, EVEX_Vmovq_xmmm64_xmm)];
pub const STREAM: Opcode = both(VEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m512_zmm);
pub const FROM_WORD: Opcode = xmm(VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64);
pub const BROADCAST_WORD: Pair = [evex(EVEX_Vpbroadcastd_zmm_k1z_r32), evex(EVEX_Vpbroadcastq_zmm_k1z_r64)];
pub const BROADCAST: [Opcode; 4] = [
    both(VEX_Vpbroadcastb_ymm_xmmm8, EVEX_Vpbroadcastb_zmm_k1z_xmmm8),
    both(VEX_Vpbroadcastw_ymm_xmmm16, EVEX_Vpbroadcastw_zmm_k1z_xmmm16),
    both(VEX_Vpbroadcastd_ymm_xmmm32, EVEX_Vpbroadcastd_zmm_k1z_xmmm32),
    both(VEX_Vpbroadcastq_ymm_xmmm64, EVEX_Vpbroadcastq_zmm_k1z_xmmm64),
];
pub const INSERT: [Opcode; 4] = [
    xmm(VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8),
    xmm(VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8),
    xmm(VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8),
    xmm(VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8),
];
pub const EXTRACT: [Opcode; 4] = [
    xmm(VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8),
    xmm(VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8),
    xmm(VEX_Vpextrd_rm32_xmm_imm8, EVEX_Vpextrd_rm32_xmm_imm8),
    xmm(VEX_Vpextrq_rm64_xmm_imm8, EVEX_Vpextrq_rm64_xmm_imm8),
];
