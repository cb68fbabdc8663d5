//! Samplers.

use std::ffi::c_void;

use opencl_sys::*;
use quadrille_hostrt::{self as hostrt, Addressing, Filter};

use super::context::Context;
use crate::ffi::{Code, Result, created, property_list, require};
use crate::object::{Kind, Object, Ref};
use crate::reply::{Reply, UNKNOWN_QUERY, answer};

pub struct Sampler {
    pub inner: hostrt::Sampler,
    pub context: Ref<Context>,
    properties: Vec<cl_sampler_properties>,
}

impl Kind for Sampler {
    const INVALID: cl_int = CL_INVALID_SAMPLER;
}

fn sampler_of([normalized, addressing, filter]: [u32; 3]) -> Result<hostrt::Sampler> {
    let modes = Addressing::from_number(addressing).zip(Filter::from_number(filter)).filter(|_| normalized <= CL_TRUE);
    let (addressing, filter) = modes.ok_or(Code(CL_INVALID_VALUE))?;
    Ok(hostrt::Sampler { is_normalized: normalized == CL_TRUE, addressing, filter })
}

pub unsafe extern "C" fn create(
    context: cl_context,
    normalized: cl_bool,
    addressing: cl_addressing_mode,
    filter: cl_filter_mode,
    error: *mut cl_int,
) -> cl_sampler {
    created(error, || {
        let context = Object::<Context>::get(context)?;
        Ok(Object::create(Sampler {
            inner: sampler_of([normalized, addressing, filter])?,
            context,
            properties: Vec::new(),
        }))
    })
}

pub unsafe extern "C" fn create_with_properties(
    context: cl_context,
    properties: *const cl_sampler_properties,
    error: *mut cl_int,
) -> cl_sampler {
    created(error, || {
        let (context, properties) = (Object::<Context>::get(context)?, property_list(properties));
        let names = [CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE];
        let (mut values, mut is_given) = ([CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST], [false; 3]);
        for &[name, value] in properties.as_chunks().0 {
            let index = names.iter().position(|&known| u64::from(known) == name).ok_or(Code(CL_INVALID_VALUE))?;
            require(!std::mem::replace(&mut is_given[index], true), CL_INVALID_VALUE)?;
            values[index] = value.try_into().map_err(|_| Code(CL_INVALID_VALUE))?;
        }
        Ok(Object::create(Sampler { inner: sampler_of(values)?, context, properties }))
    })
}

pub unsafe extern "C" fn info(
    sampler: cl_sampler,
    query: cl_sampler_info,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> cl_int {
    answer(room, out, size, || {
        let sampler = Object::<Sampler>::get(sampler)?;
        Ok(match query {
            CL_SAMPLER_REFERENCE_COUNT => Reply::of(sampler.reference_count()),
            CL_SAMPLER_CONTEXT => Reply::of(sampler.context.handle()),
            CL_SAMPLER_NORMALIZED_COORDS => Reply::flag(sampler.inner.is_normalized),
            CL_SAMPLER_ADDRESSING_MODE => Reply::of(sampler.inner.addressing as cl_addressing_mode),
            CL_SAMPLER_FILTER_MODE => Reply::of(sampler.inner.filter as cl_filter_mode),
            CL_SAMPLER_PROPERTIES => Reply::array(&sampler.properties),
            _ => return Err(UNKNOWN_QUERY),
        })
    })
}
