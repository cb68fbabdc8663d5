//! ELF objects.
//!
//! | Section | Holds |
//! |---|---|
//! | `.text` | Each kernel's code for any launch, under a symbol with the kernel's name |
//! | `.quadrille.ir` | The program binary, from which every release can generate code |
//! | `.quadrille.launch` | What a launch needs beside `.text`. Only the back end that wrote it uses it |

use std::hash::{DefaultHasher, Hasher};

use goblin::elf::Elf;
use object::elf;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use quadrille_ir::LaunchFacts;
use quadrille_qpu_asm::INSTRUCTION_BYTES;

use super::{Kernel, Options, compile};
use crate::pipeline::{BinaryError, BuildError, Unit};

const TEXT: &str = ".text";
const IR: &str = ".quadrille.ir";
const LAUNCH: &str = ".quadrille.launch";

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the object is damaged: {0}")]
    Elf(#[from] goblin::error::Error),
    #[error("this ELF file is not a Quadrille object: it has no {0} section")]
    Section(&'static str),
    #[error("the object is damaged: a kernel's symbol lies outside its code")]
    Symbol,
    #[error(transparent)]
    Unit(#[from] BinaryError),
}

pub struct Object {
    pub unit: Unit,
    /// Each kernel's name and code.
    pub code: Vec<(String, Vec<u64>)>,
    /// The same kernels ready to launch, or none if another version of the back end wrote them.
    pub kernels: Vec<Kernel>,
}

pub fn is_object(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG)
}

/// Each kernel of an executable, compiled for any launch.
pub fn generic_kernels(unit: &Unit, options: &Options) -> Result<Vec<Kernel>, BuildError> {
    unit.module.kernels().map(|(id, _)| compile(&unit.module, id, &LaunchFacts::default(), options)).collect()
}

/// Ties launch data to its code and to this back end, which can change without a new version number.
fn seal(text: &[u8], data: &[u8]) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    let version = concat!(env!("CARGO_PKG_VERSION"), env!("QPU_BACKEND_FINGERPRINT"));
    [version.as_bytes(), text, data].into_iter().for_each(|bytes| hasher.write(bytes));
    hasher.finish().to_le_bytes()
}

pub fn write(unit: &Unit, kernels: &[Kernel]) -> Result<Vec<u8>, BuildError> {
    let text: Vec<u8> = kernels.iter().flat_map(|kernel| &kernel.code).flat_map(|word| word.to_le_bytes()).collect();
    let data = postcard::to_stdvec(kernels).map_err(BuildError::internal)?;
    let launch = [&seal(&text, &data)[..], &data].concat();
    let sections = [(TEXT, elf::SHF_ALLOC | elf::SHF_EXECINSTR, text), (IR, 0, unit.to_bytes()), (LAUNCH, 0, launch)];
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
        e_flags: 0,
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
    let (unit, text) = (Unit::from_bytes(section(IR)?)?, section(TEXT)?);
    let mut unclaimed = text.len() as u64;
    let code = elf.syms.iter().filter(|symbol| symbol.is_function()).map(|symbol| {
        unclaimed = unclaimed.checked_sub(symbol.st_size)?;
        let words = slice(text, symbol.st_value, symbol.st_size)?.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        Some((elf.strtab.get_at(symbol.st_name)?.to_owned(), words.collect::<Vec<u64>>()))
    });
    let code: Vec<_> = code.collect::<Option<_>>().ok_or(LoadError::Symbol)?;

    let sealed = section(LAUNCH)?.split_first_chunk().filter(|&(found, data)| *found == seal(text, data));
    let mut kernels: Vec<Kernel> = sealed.and_then(|(_, data)| postcard::from_bytes(data).ok()).unwrap_or_default();
    if !kernels.iter().map(|kernel| &kernel.name).eq(code.iter().map(|(name, _)| name)) {
        kernels.clear();
    }
    kernels.iter_mut().zip(&code).for_each(|(kernel, (_, words))| kernel.code.clone_from(words));
    Ok(Object { unit, code, kernels })
}
