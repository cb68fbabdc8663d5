//! The runtime through its public API, on the emulator.

mod buffers;
mod cache;
mod kernels;
mod queues;
mod stored;

use quadrille_hostrt::{Context, Device, DeviceKind, Settings};

fn context_with(settings: Settings) -> Context {
    Context::with_settings(&Device::of_kind(DeviceKind::Emulator).unwrap()[0], Settings { verify: true, ..settings })
}

fn context() -> Context {
    context_with(Settings::default())
}
