//! candle's storage as stridefuse's views.

use candle_core::{CpuStorage, Storage};
use smallvec::SmallVec;
use stridefuse::{DType, Error, ErrorKind, Layout, Result, View, ViewMut};

macro_rules! shared_dtypes {
    ($($dtype:ident)*) => {
        pub fn view<'a>(storage: &'a Storage, layout: &candle_core::Layout) -> Result<View<'a>> {
            match storage {
                $(Storage::Cpu(CpuStorage::$dtype(data)) => View::strided(data, signed(layout)?),)*
                other => Err(unsupported(other)),
            }
        }

        pub fn view_mut<'a>(
            storage: &'a mut Storage,
            layout: &candle_core::Layout,
        ) -> Result<ViewMut<'a>> {
            match storage {
                $(Storage::Cpu(CpuStorage::$dtype(data)) => ViewMut::strided(data, signed(layout)?),)*
                other => Err(unsupported(other)),
            }
        }

        /// Unlike candle's `zeros`, this survives a refusal of the memory.
        pub fn zeros(dtype: DType, shape: &[usize]) -> Result<CpuStorage> {
            let count = Layout::contiguous(shape)?.len();
            let storage = match dtype {
                $(DType::$dtype => bytemuck::try_zeroed_vec(count).map(CpuStorage::$dtype),)*
                _ => return Err(not_shared(dtype.name())),
            };
            storage.map_err(|()| {
                Error::new(ErrorKind::Memory, format_args!("memory for {count} {dtype}"), "none")
            })
        }

        pub fn dtype(dtype: candle_core::DType) -> Result<DType> {
            match dtype {
                $(candle_core::DType::$dtype => Ok(DType::$dtype),)*
                _ => Err(not_shared(dtype.as_str())),
            }
        }
    };
}

shared_dtypes!(F16 BF16 F32 F64 I16 I32 I64 U8 U32);

fn signed(layout: &candle_core::Layout) -> Result<Layout> {
    // A stride that saturates is past the limit on positions, and is refused with it.
    let signed = |&stride| isize::try_from(stride).unwrap_or(isize::MAX);
    let strides: SmallVec<[isize; 6]> = layout.stride().iter().map(signed).collect();
    Layout::new(layout.dims(), &strides, layout.start_offset())
}

#[cold]
fn unsupported(storage: &Storage) -> Error {
    let device = match storage {
        Storage::Cpu(_) => return not_shared(storage.dtype().as_str()),
        Storage::Cuda(_) => "one on a CUDA device",
        Storage::Metal(_) => "one on a Metal device",
    };
    Error::new(ErrorKind::Call, "a tensor on the CPU", device)
        .with_help("move it with `to_device(&Device::Cpu)`")
}

fn not_shared(dtype: &str) -> Error {
    Error::new(ErrorKind::DType, "a dtype that both candle and stridefuse have", dtype)
}

#[cfg(test)]
mod tests {
    use candle_core::{CudaStorage, Layout, MetalStorage, Storage};

    /// Without their features, candle's GPU storages are unit structs.
    #[test]
    fn refuses_other_devices() {
        let layout = Layout::contiguous(4);
        for (mut storage, name) in
            [(Storage::Cuda(CudaStorage), "CUDA"), (Storage::Metal(MetalStorage), "Metal")]
        {
            assert!(super::view(&storage, &layout).unwrap_err().found().contains(name));
            assert!(super::view_mut(&mut storage, &layout).unwrap_err().found().contains(name));
        }
    }
}
