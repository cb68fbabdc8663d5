//! ELF objects.
//!
//! | Section | Holds |
//! |---|---|
//! | `.text` | Each kernel's code for any launch, under a symbol with the kernel's name |
//! | `.quadrille.ir` | The program binary, from which every release can generate code |
//! | `.quadrille.launch` | What a launch needs beside `.text`. Only the compiler that wrote it uses it |
//!
//! The symbols are for other tools. What runs is found from the launch data alone, under a seal over all three sections.

use std::hash::{DefaultHasher, Hasher};

use goblin::elf::Elf;
use object::elf;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use quadrille_ir::LaunchFacts;
use quadrille_qpu_asm::INSTRUCTION_BYTES;
use quadrille_qpu_asm::v3d::Version;

use super::{Gpu, Kernel, Options, compile};
use crate::pipeline::{BinaryError, BuildError, COMPILER_IDENTITY, Unit, guarded_each};

const TEXT: &str = ".text";
const IR: &str = ".quadrille.ir";
const LAUNCH: &str = ".quadrille.launch";

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the object is damaged: {0}")]
    Elf(#[from] goblin::error::Error),
    #[error("this ELF file is not a Quadrille object: it has no {0} section")]
    Section(&'static str),
    #[error(transparent)]
    Unit(#[from] BinaryError),
}

pub struct Object {
    pub unit: Unit,
    /// Its kernels ready to launch, or none if they are damaged or another build of the compiler wrote them.
    pub kernels: Vec<Kernel>,
}

pub fn is_object(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG)
}

/// The header's flags say which instruction set `.text` is in.
pub fn flags(gpu: Gpu) -> u32 {
    match gpu {
        Gpu::Vc4 => 0,
        Gpu::V3d(chip) if chip.version == Version::V42 => 42,
        Gpu::V3d(_) => 71,
    }
}

/// Each kernel of an executable, compiled for any launch.
pub fn generic_kernels(unit: &Unit, options: &Options) -> Result<Vec<Kernel>, BuildError> {
    let kernels = Vec::from_iter(unit.module.kernels().map(|(id, _)| id));
    guarded_each(&kernels, |&id| compile(&unit.module, id, &LaunchFacts::default(), options))
}

/// Ties code, launch data and IR to each other and to this compiler.
fn seal(text: &[u8], ir: &[u8], data: &[u8]) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    for part in [COMPILER_IDENTITY.as_bytes(), text, ir, data] {
        hasher.write(&(part.len() as u64).to_le_bytes());
        hasher.write(part);
    }
    hasher.finish().to_le_bytes()
}

/// Each kernel without its code, and how many instructions of `.text` that is.
type LaunchData = Vec<(Kernel, usize)>;

pub fn write(unit: &Unit, kernels: &[Kernel]) -> Result<Vec<u8>, BuildError> {
    let (mut text, ir) = (Vec::new(), unit.to_bytes());
    let mut data: LaunchData = kernels.iter().map(|kernel| (kernel.clone(), kernel.code.len())).collect();
    for (kernel, _) in &mut data {
        text.extend(std::mem::take(&mut kernel.code).into_iter().map(u64::to_le_bytes));
    }
    let text = text.into_flattened();
    let data = postcard::to_stdvec(&data).map_err(BuildError::internal)?;
    let launch = [&seal(&text, &ir, &data)[..], &data].concat();
    let sections = [(TEXT, elf::SHF_ALLOC | elf::SHF_EXECINSTR, text), (IR, 0, ir), (LAUNCH, 0, launch)];
    let align = INSTRUCTION_BYTES as usize;

    let mut bytes = Vec::new();
    let mut writer = Writer::new(object::Endianness::Little, false, &mut bytes);
    writer.reserve_file_header();
    let places = sections.each_ref().map(|(name, _, contents)| {
        (
            writer.add_section_name(name.as_bytes()),
            writer.reserve_section_index(),
            writer.reserve(contents.len(), align),
        )
    });
    let section = Some(places[0].1);
    writer.reserve_null_symbol_index();
    let names: Vec<_> = kernels.iter().map(|kernel| writer.add_string(kernel.name.as_bytes())).collect();
    names.iter().for_each(|_| _ = writer.reserve_symbol_index(section));
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let header = FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_REL,
        e_machine: elf::EM_VIDEOCORE,
        e_entry: 0,
        e_flags: flags(kernels.first().map(Kernel::gpu).unwrap_or_default()),
    };
    writer.write_file_header(&header).map_err(BuildError::internal)?;
    for (_, _, contents) in &sections {
        writer.write_align(align);
        writer.write(contents);
    }
    writer.write_null_symbol();
    let mut st_value = 0;
    for (kernel, name) in kernels.iter().zip(names) {
        let (st_info, st_size) = (elf::STB_GLOBAL << 4 | elf::STT_FUNC, (kernel.code.len() * align) as u64);
        writer.write_symbol(&Sym { name: Some(name), section, st_info, st_other: 0, st_shndx: 0, st_value, st_size });
        st_value += st_size;
    }
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    for ((_, flags, contents), (name, _, offset)) in sections.iter().zip(places) {
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: (*flags).into(),
            sh_addr: 0,
            sh_offset: offset as u64,
            sh_size: contents.len() as u64,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: align as u64,
            sh_entsize: 0,
        });
    }
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(bytes)
}

fn slice(bytes: &[u8], start: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(size).ok()?)
}

pub fn load(bytes: &[u8]) -> Result<Object, LoadError> {
    let elf = Elf::parse(bytes)?;
    let section = |name: &'static str| {
        let header = elf.section_headers.iter().find(|header| elf.shdr_strtab.get_at(header.sh_name) == Some(name));
        header.and_then(|header| slice(bytes, header.sh_offset, header.sh_size)).ok_or(LoadError::Section(name))
    };
    let ir = section(IR)?;
    let kernels = sealed_kernels(section(TEXT)?, ir, section(LAUNCH)?).unwrap_or_default();
    Ok(Object { unit: Unit::from_bytes(ir)?, kernels })
}

fn sealed_kernels(text: &[u8], ir: &[u8], launch: &[u8]) -> Option<Vec<Kernel>> {
    let (_, data) = launch.split_first_chunk().filter(|&(found, data)| *found == seal(text, ir, data))?;
    let mut words = text.as_chunks().0;
    let with_code = |(mut kernel, length): (Kernel, usize)| {
        kernel.code = words.split_off(..length)?.iter().copied().map(u64::from_le_bytes).collect();
        Some(kernel)
    };
    postcard::from_bytes::<LaunchData>(data).ok()?.into_iter().map(with_code).collect()
}
