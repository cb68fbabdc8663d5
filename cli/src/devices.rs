//! `quadrille devices`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use quadrille_hostrt::{Device, DeviceInfo, DeviceKind};

use crate::{Result, files};

#[derive(clap::Args)]
pub struct Arguments {
    /// Try every kind of device, and say why those that fail do
    #[arg(short, long)]
    all: bool,
}

pub fn kind_parser() -> impl TypedValueParser<Value = DeviceKind> {
    PossibleValuesParser::new(DeviceKind::ALL.map(DeviceKind::name))
        .try_map(|name| DeviceKind::from_name(&name).ok_or(name))
}

/// The first device of a kind, or of the one that the environment chooses.
pub fn open(kind: Option<DeviceKind>) -> Result<Device> {
    Ok(kind.map_or_else(Device::all, Device::of_kind)?.into_iter().next().ok_or("there is no device")?)
}

pub fn main(arguments: Arguments) -> Result {
    let list = |devices: Vec<Device>| devices.iter().map(|device| describe(device.info())).collect::<String>();
    if !arguments.all {
        return files::print(list(Device::all()?));
    }
    DeviceKind::ALL.into_iter().try_for_each(|kind| {
        files::print(Device::of_kind(kind).map_or_else(|error| format!("{}: none\n  {error}\n", kind.name()), list))
    })
}

fn describe(info: &DeviceInfo) -> String {
    let DeviceInfo { name, compute_units, clock_mhz, max_group_size, profile, .. } = info;
    format!(
        "{}: {name}\n  {compute_units} compute units at {clock_mhz} MHz, groups of up to {max_group_size}\n  \
         {} MiB of global and {} KiB of local memory\n  {} profile, {}-bit pointers\n",
        info.kind.name(),
        info.global_memory >> 20,
        info.local_memory >> 10,
        if profile.is_embedded { "embedded" } else { "full" },
        profile.pointer_bits,
    )
}
