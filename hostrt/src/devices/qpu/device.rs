//! A machine as a device.

use std::sync::{Arc, Mutex};

use quadrille_backend::qpu;
use quadrille_ir::LaunchFacts;

use super::backlog::Backlog;
use super::launch::Code;
use super::machine::Machine;
use super::workspace::Workspace;
use crate::cache::Entry;
use crate::device::{Backend, Executable, KernelIr, Mapped, Memory};
use crate::sync::lock;
use crate::{BUFFER_ALIGNMENT, Device, DeviceInfo, DeviceKind, Error, Result, Settings};

/// A wild load is held to the bytes around its buffer, so those must belong to nobody else.
const PADDING: usize = BUFFER_ALIGNMENT;

pub(super) struct Chip {
    pub machine: Box<dyn Machine>,
    /// Held for the whole of a launch.
    pub running: Mutex<()>,
    pub backlog: Backlog,
    /// The largest that launches have needed so far.
    workspace: Mutex<Option<Arc<Workspace>>>,
}

impl Device {
    pub(crate) fn of_machine(machine: impl Machine + 'static) -> Self {
        Self::new(Arc::new(Chip {
            machine: Box::new(machine),
            running: Mutex::new(()),
            backlog: Backlog::default(),
            workspace: Mutex::new(None),
        }))
    }
}

impl Chip {
    pub fn workspace(&self, bytes: usize) -> Result<Arc<Workspace>> {
        let mut kept = lock(&self.workspace);
        if let Some(workspace) = kept.take().filter(|workspace| workspace.size() >= bytes) {
            return Ok(kept.insert(workspace).clone());
        }
        let memory = self.machine.allocate(bytes).map_err(|error| {
            Error::OutOfResources(format!("needs {bytes} bytes for code and for private and local memory: {error}"))
        })?;
        Ok(kept.insert(Arc::new(Workspace::new(memory))).clone())
    }

    fn executable(
        self: &Arc<Self>,
        ir: KernelIr,
        kernel: qpu::Kernel,
        facts: &LaunchFacts,
        settings: &Settings,
    ) -> Box<dyn Executable> {
        let code = Code { chip: self.clone(), kernel: Arc::new(kernel) };
        self.machine.checked(code, ir, facts, &self.options(settings), settings)
    }

    fn options(&self, settings: &Settings) -> qpu::Options {
        let (gpu, verify) = (self.machine.gpu(), settings.verify || settings.qpu.verify);
        qpu::Options { gpu, verify, shows_masks: settings.profile_lines, ..settings.qpu }
    }

    pub fn is_emulated(&self) -> bool {
        self.machine.info().kind == DeviceKind::Emulator
    }

    /// A workspace that is only kept for later gives way to a buffer.
    fn allocate_or_evict(&self, bytes: usize) -> Result<Mapped> {
        self.machine.allocate(bytes).or_else(|error| {
            let was_kept = lock(&self.workspace).take().is_some() | self.backlog.shrink();
            if was_kept { self.machine.allocate(bytes) } else { Err(error) }
        })
    }
}

impl Backend for Arc<Chip> {
    fn info(&self) -> &DeviceInfo {
        self.machine.info()
    }

    fn machine(&self) -> Option<&dyn Machine> {
        Some(&*self.machine)
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        self.machine.tolerated_quirks(settings.qpu.quirks).map(drop)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(self.allocate_or_evict(PADDING + bytes + PADDING)?.narrow(PADDING..PADDING + bytes)))
    }

    /// A board's memory is slow to get and to clear. The emulator's times depend on addresses.
    fn reusable_size(&self, bytes: usize) -> Option<usize> {
        (!self.is_emulated()).then_some(bytes)
    }

    fn compile(&self, kernel: KernelIr, facts: &LaunchFacts, settings: &Settings) -> Result<Box<dyn Executable>> {
        let quirks = self.machine.tolerated_quirks(settings.qpu.quirks)?;
        let options = qpu::Options { quirks, ..self.options(settings) };
        let entry = Entry::new(settings, kernel, &("qpu", facts, options));
        let code = entry.get_or_generate(|| qpu::compile(kernel.module, kernel.id, facts, &options))?;
        settings.list(&|| code.listing());
        Ok(self.executable(kernel, code, facts, settings))
    }

    fn adopt(&self, kernel: KernelIr, code: &qpu::Kernel, settings: &Settings) -> Option<Box<dyn Executable>> {
        let suits = self.machine.gpu() == code.gpu()
            && code.quirks().contains(self.machine.tolerated_quirks(settings.qpu.quirks).ok()?);
        suits.then(|| self.executable(kernel, code.clone(), &LaunchFacts::default(), settings))
    }
}
