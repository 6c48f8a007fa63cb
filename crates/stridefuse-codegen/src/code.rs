//! Executable memory. Outside the tests, all of the crate's `unsafe` is here.

use std::fmt;
use std::sync::Mutex;

use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, ModuleError, ModuleReloc, default_libcall_names};
use stridefuse_lanes::Leaf;

use crate::x86::Convention;
use crate::{CodegenError, Emitter, cranelift, x86};

/// A compiled leaf: `fn(pointers, steps, counts)`, as [`stridefuse_lanes`] describes.
///
/// The caller keeps the [`Code`] alive, and vouches for every address that the loops reach.
pub type Entry = unsafe extern "C" fn(*const usize, *const [isize; 3], *const [usize; 3]);

/// Machine code that is not yet in executable memory.
pub(crate) struct Image {
    pub bytes: Vec<u8>,
    /// Where in `bytes` the function starts.
    pub entry: usize,
    pub relocations: Vec<ModuleReloc>,
}

/// A compiled leaf. Its pages are never writable and executable at once, and are freed on drop.
///
/// ```
/// use stridefuse_codegen::{Code, Emitter};
/// use stridefuse_lanes::*;
///
/// let leaf = Leaf {
///     accesses: vec![Access { element: Element::B32, class: Class::Unit, spans_strip: false }],
///     insts: vec![
///         (Inst::load(0), Width::W32),
///         (Inst::Unary(Unary::Sqrt, Value(0)), Width::W32),
///     ],
///     stores: vec![Store::new(0, &[Value(1)])],
///     ..Leaf::default()
/// };
/// let code = Code::compile(Emitter::Cranelift, &leaf, "sqrt_in_place")?;
///
/// let mut data = [1.0f32, 4.0, 9.0, 16.0, 25.0];
/// // SAFETY: the one access covers exactly `data`.
/// unsafe { code.entry()(&(data.as_mut_ptr() as usize), &[4, 0, 0], &[5, 1, 1]) };
/// assert_eq!(data, [1.0, 2.0, 3.0, 4.0, 5.0]);
/// # Ok::<(), stridefuse_codegen::CodegenError>(())
/// ```
pub struct Code {
    entry: Entry,
    _pages: Pages,
}

impl Code {
    /// Compiles a leaf for this machine. `name` is the symbol that `perf` shows.
    pub fn compile(emitter: Emitter, leaf: &Leaf, name: &str) -> Result<Self, CodegenError> {
        if !emitter.is_supported() {
            return Err(CodegenError::Unsupported(emitter));
        }
        emitter.accept(leaf)?;
        let image = match emitter {
            Emitter::Cranelift => cranelift::compile(leaf, &*cranelift::host_isa()?)?,
            Emitter::X86(isa) => x86::emit(leaf, isa, Convention::HOST).encode()?,
        };
        Self::load(&image, name)
    }

    /// The function, which is valid for as long as `self` lives.
    #[inline]
    pub fn entry(&self) -> Entry {
        self.entry
    }

    pub(crate) fn load(image: &Image, name: &str) -> Result<Self, CodegenError> {
        /// A cache line, which covers what constants and loop heads ask for.
        const ALIGNMENT: u64 = 64;
        let refused = |error: ModuleError| match error {
            // The alternate form has the system's own reason.
            ModuleError::Backend(causes) => CodegenError::Memory(format!("{causes:#}")),
            _ => CodegenError::Memory(error.to_string()),
        };

        let mut builder = JITBuilder::with_isa(cranelift::host_isa()?, default_libcall_names());
        builder.symbol_lookup_fn(Box::new(cranelift::libcall));
        // Wrapped at once, so that a failure below frees what was mapped.
        let mut pages = Pages(Some(Mutex::new(JITModule::new(builder))));
        let module = pages.0.as_mut().and_then(|lock| lock.get_mut().ok()).expect("just made");

        let signature = cranelift::signature(module.isa());
        let id = module.declare_function(name, Linkage::Local, &signature).map_err(refused)?;
        module
            .define_function_bytes(id, ALIGNMENT, &image.bytes, &image.relocations)
            .map_err(refused)?;
        module.finalize_definitions().map_err(refused)?;
        let start = module.get_finalized_function(id).wrapping_add(image.entry);
        // SAFETY: `start` is the first instruction of a function with this signature, in
        // executable memory. Calling it is `unsafe` in its own right.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(start) };
        Ok(Self { entry, _pages: pages })
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Code").field(&self.entry).finish()
    }
}

/// Frees a module's memory, which the module itself would leak. The mutex only makes it `Sync`.
struct Pages(Option<Mutex<JITModule>>);

impl Drop for Pages {
    fn drop(&mut self) {
        if let Some(module) = self.0.take().and_then(|lock| lock.into_inner().ok()) {
            // SAFETY: whoever calls an `Entry` keeps its `Code` alive, so none is running.
            unsafe { module.free_memory() };
        }
    }
}
