//! Programs: creating them and asking about them.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex};

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, ProgramKind, SpecConstants, lock};

use super::context::Context;
use crate::ffi::{Code, Result, c_bytes, created, nonempty, require, status, store};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

pub struct Program {
    pub context: Ref<Context>,
    pub origin: Origin,
    pub build: Mutex<Build>,
    /// Each kernel holds a clone, since a program cannot be rebuilt while it has any.
    pub kernel_token: Arc<()>,
}

pub enum Origin {
    Source(Vec<u8>),
    Il(Vec<u8>, Mutex<SpecConstants>),
    Binary(hostrt::Program),
    Linked,
}

/// The latest build, compilation or link.
pub struct Build {
    pub status: cl_build_status,
    pub options: String,
    pub log: String,
    pub result: Option<hostrt::Program>,
}

impl Kind for Program {
    const INVALID: cl_int = CL_INVALID_PROGRAM;
}

impl Program {
    pub fn new(context: Ref<Context>, origin: Origin) -> Ref<Self> {
        let result = if let Origin::Binary(binary) = &origin { Some(binary.clone()) } else { None };
        let build = Build { status: CL_BUILD_NONE, options: String::new(), log: String::new(), result };
        Object::new(Self { context, origin, build: Mutex::new(build), kernel_token: Arc::new(()) })
    }

    pub fn result(&self) -> Option<hostrt::Program> {
        lock(&self.build).result.clone()
    }

    pub fn executable(&self) -> Result<hostrt::Program> {
        self.result()
            .filter(|program| program.kind() == ProgramKind::Executable)
            .ok_or(Code(CL_INVALID_PROGRAM_EXECUTABLE))
    }
}

pub unsafe extern "C" fn create_with_source(
    context: cl_context,
    count: cl_uint,
    strings: *mut *const c_char,
    lengths: *const usize,
    error: *mut cl_int,
) -> cl_program {
    created(error, || {
        let context = Object::get(context)?;
        let mut source = Vec::new();
        for (index, &string) in nonempty(strings, count as usize, CL_INVALID_VALUE)?.iter().enumerate() {
            let mut text = match if lengths.is_null() { 0 } else { *lengths.add(index) } {
                0 => c_bytes(string).ok_or(Code(CL_INVALID_VALUE))?,
                length => nonempty(string.cast(), length, CL_INVALID_VALUE)?,
            };
            // Lengths often count the terminator, which is no part of the source.
            while let [rest @ .., 0] = text {
                text = rest;
            }
            source.extend_from_slice(text);
        }
        Ok(Program::new(context, Origin::Source(source)).give())
    })
}

pub unsafe extern "C" fn create_with_il(
    context: cl_context,
    il: *const c_void,
    size: usize,
    error: *mut cl_int,
) -> cl_program {
    created(error, || {
        let context = Object::get(context)?;
        let il = nonempty(il.cast::<u8>(), size, CL_INVALID_VALUE)?;
        let constants = SpecConstants::of(il).map_err(|_| Code(CL_INVALID_VALUE))?;
        Ok(Program::new(context, Origin::Il(il.to_vec(), Mutex::new(constants))).give())
    })
}

pub unsafe extern "C" fn set_specialization_constant(
    program: cl_program,
    id: cl_uint,
    size: usize,
    value: *const c_void,
) -> cl_int {
    status(|| {
        let program = Object::<Program>::get(program)?;
        let Origin::Il(_, constants) = &program.origin else { return Err(Code(CL_INVALID_PROGRAM)) };
        let mut constants = lock(constants);
        require(constants.size_of(id).ok_or(Code(CL_INVALID_SPEC_ID))? == size, CL_INVALID_VALUE)?;
        constants.set(id, nonempty(value.cast(), size, CL_INVALID_VALUE)?);
        Ok(())
    })
}

pub unsafe extern "C" fn create_with_binary(
    context: cl_context,
    count: cl_uint,
    devices: *const cl_device_id,
    lengths: *const usize,
    binaries: *mut *const u8,
    statuses: *mut cl_int,
    error: *mut cl_int,
) -> cl_program {
    created(error, || {
        let context = Object::<Context>::get(context)?;
        let lengths = nonempty(lengths, count as usize, CL_INVALID_VALUE)?;
        let binaries = nonempty(binaries, count as usize, CL_INVALID_VALUE)?;
        context.expect_devices(count, devices)?;
        let load = |(index, (&binary, &length))| {
            let loaded = nonempty(binary, length, CL_INVALID_VALUE)
                .and_then(|bytes| Ok(hostrt::Program::from_binary(&context.inner, bytes)?));
            if !statuses.is_null() {
                store(statuses.add(index), loaded.as_ref().map_or_else(|code| code.0, |_| CL_SUCCESS));
            }
            loaded
        };
        // A list may name the one device several times. Each entry gets its status, and all must load.
        let loaded = binaries.iter().zip(lengths).enumerate().map(load).reduce(Result::and);
        let binary = loaded.ok_or(Code(CL_INVALID_VALUE))??;
        Ok(Program::new(context, Origin::Binary(binary)).give())
    })
}

/// `CL_PROGRAM_BINARIES` writes through the pointers that `out` holds, and leaves those as they are.
unsafe fn write_binary(program: &Program, room: usize, out: *mut c_void) -> Result<Reply> {
    let has_pointer = !out.is_null() && room >= size_of::<*mut u8>();
    let target = if has_pointer { out.cast::<*mut u8>().read_unaligned() } else { std::ptr::null_mut() };
    if let Some(result) = program.result().filter(|_| !target.is_null()) {
        target.copy_from(result.binary().as_ptr(), result.binary().len());
    }
    Ok(Reply::of(target.cast::<c_void>()))
}

pub unsafe extern "C" fn info(
    program: cl_program,
    query: cl_program_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let program = Object::<Program>::get(program)?;
        Ok(match (query, &program.origin) {
            (CL_PROGRAM_REFERENCE_COUNT, _) => Reply::of(program.reference_count()),
            (CL_PROGRAM_CONTEXT, _) => Reply::of(program.context.handle()),
            (CL_PROGRAM_NUM_DEVICES, _) => Reply::of::<cl_uint>(1),
            (CL_PROGRAM_DEVICES, _) => Reply::of(program.context.device.handle()),
            (CL_PROGRAM_SOURCE, Origin::Source(source)) => Reply::text(source),
            (CL_PROGRAM_SOURCE, _) => Reply::text(""),
            (CL_PROGRAM_IL, Origin::Il(il, _)) => Reply::array(il),
            (CL_PROGRAM_IL, _) => Reply::empty(),
            (CL_PROGRAM_BINARY_SIZES, _) => Reply::of(program.result().map_or(0, |result| result.binary().len())),
            (CL_PROGRAM_BINARIES, _) => write_binary(&program, room, out)?,
            (CL_PROGRAM_NUM_KERNELS, _) => Reply::of(program.executable()?.kernel_names().len()),
            (CL_PROGRAM_KERNEL_NAMES, _) => Reply::text(program.executable()?.kernel_names().join(";")),
            (CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT, _) => Reply::flag(false),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}

pub unsafe extern "C" fn build_info(
    program: cl_program,
    device: cl_device_id,
    query: cl_program_build_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let program = Object::<Program>::get(program)?;
        program.context.expect_device(device)?;
        let build = lock(&program.build);
        Ok(match query {
            CL_PROGRAM_BUILD_STATUS => Reply::of(build.status),
            CL_PROGRAM_BUILD_OPTIONS => Reply::text(&build.options),
            CL_PROGRAM_BUILD_LOG => {
                let later = build.result.as_ref().map(hostrt::Program::launch_log);
                Reply::text(&(build.log.clone() + &later.unwrap_or_default()))
            }
            CL_PROGRAM_BINARY_TYPE => Reply::of(match build.result.as_ref().map(hostrt::Program::kind) {
                None => CL_PROGRAM_BINARY_TYPE_NONE,
                Some(ProgramKind::Object) => CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
                Some(ProgramKind::Library) => CL_PROGRAM_BINARY_TYPE_LIBRARY,
                Some(ProgramKind::Executable) => CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
            }),
            CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => {
                Reply::of(build.result.as_ref().map_or(0, hostrt::Program::variable_bytes) as usize)
            }
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}
