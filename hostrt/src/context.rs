//! Contexts: a device, its settings, and where its messages go.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::device::Spare;
use crate::sync::{DropHooks, lock};
use crate::{Device, Error, Result, Settings};

type FaultHandler = Arc<dyn Fn(&str) + Send + Sync>;
type PrintHandler = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// The owner of buffers, programs and queues on one device. Clones refer to the same context.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    id: u64,
    device: Device,
    spare: Arc<Spare>,
    settings: Settings,
    is_timed: AtomicBool,
    on_fault: Mutex<FaultHandler>,
    on_print: Mutex<PrintHandler>,
    on_drop: DropHooks,
}

impl Context {
    /// A context with the settings that the environment asks for. It fails if the device cannot run kernels.
    pub fn new(device: &Device) -> Result<Self> {
        let (device, settings) = (device.in_this_process()?, Settings::from_environment()?);
        device.0.check(&settings)?;
        Ok(Self::with_settings(&device, settings))
    }

    pub fn with_settings(device: &Device, settings: Settings) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        // A device that cannot be opened anew fails at its first use.
        let device = device.in_this_process().unwrap_or_else(|_| device.clone());
        Self(Arc::new(Shared {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            spare: device.spare(),
            device,
            settings,
            is_timed: AtomicBool::new(false),
            on_fault: Mutex::new(Arc::new(log)),
            on_print: Mutex::new(Arc::new(print)),
            on_drop: DropHooks::default(),
        }))
    }

    pub fn device(&self) -> &Device {
        &self.0.device
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Sends the message of each failed launch, and warnings, to `handler` instead of standard error.
    pub fn on_fault(&self, handler: impl Fn(&str) + Send + Sync + 'static) {
        *lock(&self.0.on_fault) = Arc::new(handler);
    }

    /// Sends what kernels print to `handler` instead of standard output.
    pub fn on_print(&self, handler: impl Fn(&[u8]) + Send + Sync + 'static) {
        *lock(&self.0.on_print) = Arc::new(handler);
    }

    /// Calls `hook` when the context and everything in it are gone. Hooks run in reverse order.
    pub fn on_drop(&self, hook: impl FnOnce() + Send + 'static) {
        self.0.on_drop.add(Box::new(hook));
    }

    /// Asks for exact times of commands. Otherwise devices may overlap them, and an event ends when the host notices.
    pub fn time_launches(&self) {
        self.0.is_timed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.0.is_timed.load(Ordering::Relaxed)
    }

    pub(crate) fn spare(&self) -> &Arc<Spare> {
        &self.0.spare
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn expect_same(&self, other: &Self) -> Result<()> {
        self.device().origin().check()?;
        if self.id() == other.id() { Ok(()) } else { Err(Error::WrongContext) }
    }

    pub(crate) fn report(&self, message: &str) {
        let handler = lock(&self.0.on_fault).clone();
        handler(message);
    }

    pub(crate) fn print(&self, text: &[u8]) {
        let handler = lock(&self.0.on_print).clone();
        handler(text);
    }
}

/// Writes a message to standard error. Unlike `eprintln!` it does not panic if that is closed.
pub fn log(message: &str) {
    let _ = writeln!(std::io::stderr(), "quadrille: {message}");
}

fn print(text: &[u8]) {
    let mut output = std::io::stdout().lock();
    // A closed pipe is no fault of the kernel's.
    let _ = output.write_all(text).and_then(|()| output.flush());
}
