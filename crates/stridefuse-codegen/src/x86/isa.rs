//! What sets one x86 vector instruction set apart from another.

use iced_x86::{Code, Register};
use stridefuse_lanes::{Abilities, Machine};

/// What a CPU has beyond AVX-512 F, VL, BW and DQ. Each is detected by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Extensions {
    /// AVX512_BF16, which rounds to bfloat16.
    pub bf16: bool,
    /// Whether its dot of bfloat16s is used too. AMD's does twice the work of an FMA in the same time. Intel's is
    /// slower than two FMAs.
    pub bf16_dots: bool,
    /// AVX512_VNNI, which multiplies bytes and adds them up.
    pub vnni: bool,
    /// An L1 that can wait for enough lines at a time to keep main memory busy, so that no
    /// prefetch need stop at L2.
    pub deep_l1: bool,
}

/// An instruction set that the emitter writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// 256-bit vectors, with FMA and F16C.
    Avx2 {
        /// AVX-VNNI, which multiplies bytes and adds them up.
        vnni: bool,
    },
    /// 512-bit vectors, with F, VL, BW and DQ.
    Avx512(Extensions),
}

impl Isa {
    /// AVX2 with no extension.
    pub const AVX2: Self = Self::Avx2 { vnni: false };

    /// AVX2 with the extension that this machine has.
    pub fn host_avx2() -> Self {
        Self::Avx2 { vnni: detected!("avxvnni") }
    }

    /// AVX-512 with the extensions that this machine has.
    pub fn host_avx512() -> Self {
        Self::Avx512(Extensions {
            bf16: detected!("avx512bf16"),
            // Only AMD has SSE4a.
            bf16_dots: detected!("sse4a") && dot_rounds_as_two_fmas(),
            vnni: detected!("avx512vnni"),
            // These two features mark Zen 5, where stopping at L2 costs up to 8%.
            deep_l1: detected!("avx512vp2intersect", "avx512bf16"),
        })
    }

    /// Whether this machine can run it.
    pub fn is_supported(self) -> bool {
        match self {
            Self::Avx2 { vnni } => {
                detected!("avx2", "fma", "f16c") && (!vnni || detected!("avxvnni"))
            }
            Self::Avx512(Extensions { bf16, bf16_dots, vnni, .. }) => {
                Self::AVX2.is_supported()
                    && detected!("avx512f", "avx512vl", "avx512bw", "avx512dq")
                    && (!(bf16 || bf16_dots) || detected!("avx512bf16"))
                    && (!vnni || detected!("avx512vnni"))
            }
        }
    }

    /// Whether this machine lowers its clock for some milliseconds after one such instruction. Skylake
    /// and Cascade Lake do, by about a fifth, and they are the CPUs with AVX-512 that lack VBMI.
    pub(crate) fn slows_the_host(self) -> bool {
        self.is_evex() && !detected!("avx512vbmi")
    }

    /// Whether it has the EVEX encoding, and with that 32 registers, mask registers, constants that
    /// are broadcast from memory, and most instructions for 64-bit lanes too.
    pub(crate) fn is_evex(self) -> bool {
        matches!(self, Self::Avx512(_))
    }

    /// Whether one instruction multiplies bytes and adds them up.
    pub(super) fn has_vnni(self) -> bool {
        let (Self::Avx2 { vnni } | Self::Avx512(Extensions { vnni, .. })) = self;
        vnni
    }

    /// Its widest register.
    pub(super) fn size(self) -> Size {
        if self.is_evex() { Size::Zmm } else { Size::Ymm }
    }

    pub(crate) fn machine(self) -> Machine {
        let both = Machine {
            vector_bytes: self.size().bytes(),
            has_streaming_stores: true,
            abilities: Abilities {
                f16: true,
                short_dots: !self.has_vnni(),
                ..Abilities::default()
            },
            ..Machine::default()
        };
        let Self::Avx512(extensions) = self else { return both };
        Machine {
            registers: 32,
            has_masks: true,
            far_prefetches_stop_at_l2: !extensions.deep_l1,
            abilities: Abilities {
                bf16: extensions.bf16,
                bf16_dots: extensions.bf16_dots,
                all_integers: true,
                ..both.abilities
            },
            ..both
        }
    }
}

/// Whether this machine has a dot of bfloat16s, and it adds the upper product and then the lower, each with one rounding.
/// No result may depend on the CPU, so that is tried and not trusted.
fn dot_rounds_as_two_fmas() -> bool {
    #[cfg(target_arch = "x86_64")]
    if detected!("avx512f", "avx512vl", "avx512bf16") {
        use std::arch::x86_64::{__m128, __m128bh, _mm_dpbf16_ps};
        use std::hint::black_box;
        use std::mem::transmute;
        // 2^24 + 1 is a tie. Upper first, the pairs (1, 1), (1, 2), (2, 1) and (3, 2) add 0, 2, 4 and 6. Any other order
        // or a single rounding gives something else.
        const BIG: f32 = (1 << 24) as f32;
        let pairs = black_box([0x3f80_3f80_u32, 0x3f80_4000, 0x4000_3f80, 0x4040_4000]);
        // SAFETY: the CPU has the instruction, and any 16 bytes are a value of each of these types.
        let sums = unsafe {
            let ones = transmute::<[u32; 4], __m128bh>([0x3f80_3f80; 4]);
            let sums = _mm_dpbf16_ps(
                transmute::<[f32; 4], __m128>([BIG; 4]),
                transmute::<[u32; 4], __m128bh>(pairs),
                ones,
            );
            transmute::<__m128, [f32; 4]>(sums)
        };
        return sums == [BIG, BIG + 2.0, BIG + 4.0, BIG + 6.0];
    }
    false
}

/// Whether this machine has all of these x86 features.
macro_rules! detected {
    ($($feature:tt),+) => {{
        #[cfg(target_arch = "x86_64")]
        let has_all = $(is_x86_feature_detected!($feature))&&+;
        #[cfg(not(target_arch = "x86_64"))]
        let has_all = false;
        has_all
    }};
}
use detected;

/// Which register an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Size {
    /// A mask register, with one bit for each lane.
    Mask,
    Xmm,
    Ymm,
    Zmm,
}

impl Size {
    /// The smallest vector register that holds this many bytes.
    pub fn holding(bytes: usize) -> Self {
        match bytes {
            ..=16 => Self::Xmm,
            17..=32 => Self::Ymm,
            _ => Self::Zmm,
        }
    }

    pub fn bytes(self) -> usize {
        8 << self as usize
    }

    pub fn half(self) -> Self {
        Self::holding(self.bytes() / 2)
    }

    pub fn register(self, number: usize) -> Register {
        [Register::K0, Register::XMM0, Register::YMM0, Register::ZMM0][self as usize]
            + number as u32
    }
}

/// One instruction in each encoding that has it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Opcode {
    pub vex: Code,
    pub evex: Code,
    /// Whether those are the widest of several forms, for ymm and for zmm.
    pub scales: bool,
}

impl Opcode {
    /// The form for an instruction whose widest operand has this `size`.
    pub fn form(self, isa: Isa, size: Size) -> Code {
        let widest = if isa.is_evex() { self.evex } else { self.vex };
        debug_assert_ne!(widest, Code::INVALID, "{self:?} is not in {isa:?}");
        if !self.scales {
            return widest;
        }
        // iced numbers an instruction's forms from narrow to wide. Its encoder checks each operand
        // against the form, so another numbering could not go unnoticed.
        let narrower = isa.size() as usize - size as usize;
        let code = Code::try_from(widest as usize - narrower).unwrap_or(Code::INVALID);
        debug_assert_eq!(code.mnemonic(), widest.mnemonic());
        code
    }
}
