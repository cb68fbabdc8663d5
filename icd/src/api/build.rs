//! Building, compiling and linking. Each is complete when the call returns.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, BuildOptions, Error, LinkOptions, ProgramKind, Source, lock};

use super::context::Context;
use super::program::{Build, Origin, Program};
use crate::ffi::{Code, Notify, Result, c_string, created, list, nonempty, require, status};
use crate::object::{Object, Ref};

/// The arguments that the three calls share.
struct Job {
    options: String,
    notify: Notify,
    data: *mut c_void,
    /// The codes for bad options and for any other failure.
    codes: [cl_int; 2],
}

impl Job {
    unsafe fn new(options: *const c_char, notify: Notify, data: *mut c_void, codes: [cl_int; 2]) -> Result<Self> {
        require(notify.is_some() || data.is_null(), CL_INVALID_VALUE)?;
        Ok(Self { options: c_string(options).unwrap_or_default(), notify, data, codes })
    }

    unsafe fn run(self, program: &Ref<Program>, work: &dyn Fn(&str) -> hostrt::Result<hostrt::Program>) -> Result {
        let mut build = lock(&program.build);
        let is_idle = build.status != CL_BUILD_IN_PROGRESS && Arc::strong_count(&program.kernel_token) == 1;
        require(is_idle, CL_INVALID_OPERATION)?;
        build.status = CL_BUILD_IN_PROGRESS;
        drop(build);

        let result = work(&self.options);
        let (status, log, outcome) = match &result {
            Ok(built) => (CL_BUILD_SUCCESS, built.log().into(), Ok(())),
            Err(Error::Options(message)) => (CL_BUILD_ERROR, format!("error: {message}\n"), Err(Code(self.codes[0]))),
            Err(error) => (CL_BUILD_ERROR, error.to_string(), Err(Code(self.codes[1]))),
        };
        *lock(&program.build) = Build { status, options: self.options, log, result: result.ok() };
        if let Some(notify) = self.notify {
            notify(program.handle(), self.data);
        }
        outcome
    }
}

/// `None` for a program that has neither source nor IL.
fn source_of(program: &Program) -> Option<Source<'_>> {
    match &program.origin {
        Origin::Source(source) => Some(Source::new(source)),
        Origin::Il(il, constants) => Some(Source { constants: lock(constants).clone(), ..Source::new(il) }),
        Origin::Binary(_) | Origin::Linked => None,
    }
}

pub unsafe extern "C" fn build(
    program: cl_program,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    notify: Notify,
    data: *mut c_void,
) -> cl_int {
    status(|| {
        let program = Object::<Program>::get(program)?;
        program.context.expect_devices(count, devices)?;
        let job = Job::new(options, notify, data, [CL_INVALID_BUILD_OPTIONS, CL_BUILD_PROGRAM_FAILURE])?;
        let context = &program.context.inner;
        if let Origin::Binary(binary) = &program.origin {
            return job.run(&program, &|options| {
                let wants_arg_info = BuildOptions::parse_line(options)?.kernel_arg_info;
                let built = match binary.kind() {
                    ProgramKind::Executable => binary.clone(),
                    _ => hostrt::Program::link(context, &[binary], LinkOptions::default())?,
                };
                if wants_arg_info && !built.has_arg_info() { built.with_arg_info() } else { Ok(built) }
            });
        }
        let source = source_of(&program).ok_or(Code(CL_INVALID_OPERATION))?;
        job.run(&program, &|options| {
            hostrt::Program::build_source(context, &source, &BuildOptions::parse_line(options)?)
        })
    })
}

pub unsafe extern "C" fn compile(
    program: cl_program,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    header_count: cl_uint,
    headers: *const cl_program,
    header_names: *mut *const c_char,
    notify: Notify,
    data: *mut c_void,
) -> cl_int {
    status(|| {
        let program = Object::<Program>::get(program)?;
        program.context.expect_devices(count, devices)?;
        let job = Job::new(options, notify, data, [CL_INVALID_COMPILER_OPTIONS, CL_COMPILE_PROGRAM_FAILURE])?;
        let headers = list(headers, header_count as usize, CL_INVALID_VALUE)?;
        let names = list(header_names, header_count as usize, CL_INVALID_VALUE)?;
        let mut source = source_of(&program).ok_or(Code(CL_INVALID_OPERATION))?;
        for (&header, &name) in headers.iter().zip(names) {
            let header = Object::<Program>::get(header)?;
            let Origin::Source(text) = &header.origin else { return Err(Code(CL_INVALID_OPERATION)) };
            source.headers.push((c_string(name).ok_or(Code(CL_INVALID_VALUE))?, text.clone()));
        }
        let context = &program.context.inner;
        job.run(&program, &|options| hostrt::Program::compile(context, &source, &BuildOptions::parse_line(options)?))
    })
}

pub unsafe extern "C" fn link(
    context: cl_context,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    input_count: cl_uint,
    inputs: *const cl_program,
    notify: Notify,
    data: *mut c_void,
    error: *mut cl_int,
) -> cl_program {
    // A link that fails still makes a program, which holds the log.
    let mut linked = std::ptr::null_mut();
    created(error, || {
        let context = Object::<Context>::get(context)?;
        context.expect_devices(count, devices)?;
        let job = Job::new(options, notify, data, [CL_INVALID_LINKER_OPTIONS, CL_LINK_PROGRAM_FAILURE])?;
        let input = |&handle| {
            let input = Object::<Program>::get(handle)?;
            context.expect_same(&input.context)?;
            input.result().filter(|input| input.kind() != ProgramKind::Executable).ok_or(Code(CL_INVALID_OPERATION))
        };
        let inputs = nonempty(inputs, input_count as usize, CL_INVALID_VALUE)?;
        let inputs = inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
        let options = LinkOptions::parse_line(&job.options).map_err(|_| Code(CL_INVALID_LINKER_OPTIONS))?;
        let program = Program::new(context.clone(), Origin::Linked);
        linked = program.clone().give();
        job.run(&program, &|_| hostrt::Program::link(&context.inner, &inputs.iter().collect::<Vec<_>>(), options))?;
        Ok(linked)
    });
    linked
}
