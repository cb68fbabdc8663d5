//! The index space of a launch.

use quadrille_ir::NdRange;

use crate::{DeviceInfo, Error, Result};

/// The sizes of a launch, each with one number for each of its one to three dimensions.
#[derive(Clone, Copy, Debug)]
pub struct Geometry<'a> {
    /// A size of 0 makes a launch that does nothing.
    pub global: &'a [usize],
    /// Before OpenCL C 2.0 it must divide `global`. Without it, the kernel's required size or the device's choice.
    pub local: Option<&'a [usize]>,
    pub offset: Option<&'a [usize]>,
}

impl<'a> Geometry<'a> {
    pub fn new(global: &'a [usize]) -> Self {
        Self { global, local: None, offset: None }
    }

    pub fn with_local(self, local: &'a [usize]) -> Self {
        Self { local: Some(local), ..self }
    }

    pub fn with_offset(self, offset: &'a [usize]) -> Self {
        Self { offset: Some(offset), ..self }
    }

    /// `None` if there are no work-items.
    pub(super) fn resolve(
        &self,
        info: &DeviceInfo,
        required: Option<[u32; 3]>,
        allows_partial_groups: bool,
        choose_local: &dyn Fn([u64; 3]) -> [u32; 3],
    ) -> Result<Option<NdRange>> {
        let global = self.padded(self.global, 1).map_err(Error::GlobalSize)?;
        let offset = self.offset.map_or(Ok([0; 3]), |offset| self.padded(offset, 0)).map_err(Error::GlobalOffset)?;
        let local = self.local.map(|local| self.padded(local, 1)).transpose().map_err(Error::GroupSize)?;
        if global.contains(&0) {
            return Ok(None);
        }
        let largest = quadrille_ir::eval::mask(info.profile.pointer_bits);
        if global.iter().any(|&size| size > largest) {
            return Err(Error::GlobalSize(format!(
                "the global size {:?} does not fit the device's size_t",
                self.global
            )));
        }
        if global.iter().zip(offset).any(|(size, offset)| offset > largest - size) {
            return Err(Error::GlobalOffset("the offset plus the global size does not fit the device's size_t".into()));
        }
        let required = required.map(|size| size.map(u64::from));
        if let Some(required) = required.filter(|&required| local.is_some_and(|local| local != required)) {
            return Err(Error::GroupSize(format!("the kernel requires the local size {required:?}")));
        }
        let local = match local.or(required) {
            Some(local) if local.contains(&0) || !allows_partial_groups && !divides(local, global) => {
                return Err(Error::GroupSize(format!(
                    "the local size {local:?} does not divide the global size {global:?}"
                )));
            }
            Some(local) => check_local(info, local)?,
            None => choose_local(global),
        };
        Ok(Some(NdRange { dimensions: self.global.len() as u32, global, local, offset }))
    }

    fn padded(&self, sizes: &[usize], unused: u64) -> Result<[u64; 3], String> {
        if !(1..=3).contains(&sizes.len()) || sizes.len() != self.global.len() {
            return Err("a launch has 1 to 3 dimensions, the same in its global size, local size and offset".into());
        }
        Ok(std::array::from_fn(|axis| sizes.get(axis).map_or(unused, |&size| size as u64)))
    }
}

pub(super) fn divides(local: [u64; 3], global: [u64; 3]) -> bool {
    global.iter().zip(local).all(|(global, local)| global.is_multiple_of(local))
}

fn check_local(info: &DeviceInfo, local: [u64; 3]) -> Result<[u32; 3]> {
    let DeviceInfo { max_group_size, max_item_sizes, .. } = *info;
    if local.into_iter().fold(1, u64::saturating_mul) > max_group_size.into() {
        return Err(Error::GroupSize(format!("the local size {local:?} has more than {max_group_size} work-items")));
    }
    if local.iter().zip(max_item_sizes).any(|(&size, limit)| size > limit.into()) {
        return Err(Error::ItemSize(format!("the local size {local:?} exceeds {max_item_sizes:?}")));
    }
    Ok(local.map(|size| size as u32))
}
