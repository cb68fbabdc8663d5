//! Variables in memory.

use quadrille_ir::{Global, GlobalData, Scalar, Space, Type};

use super::Unit;
use super::syntax::{Expression, qualifier, scalar_name};
use crate::pipeline::little_endian;
use crate::text::{Namer, line, table};

/// The declaration of an array of at least `bytes`, without its space.
pub fn array(name: &str, element: Scalar, bytes: u32, align: u16) -> String {
    let size = Type::of(element).bytes(0);
    let aligned = if u32::from(align) > size { format!(" __attribute__((aligned({align})))") } else { String::new() };
    format!("{} {name}[{}]{aligned}", scalar_name(element), bytes.div_ceil(size).max(1))
}

/// The address of a variable's first element.
pub fn address(unit: &Unit, id: Global) -> Expression {
    let (name, data) = (Expression::atom(&unit.globals[id]), &unit.module.globals[id]);
    let wanted = unit.pointers.of_global(id);
    if !data.relocations.is_empty() {
        name.prefixed("&").cast(&wanted.type_name(data.space))
    } else if stored_element(unit, id) != wanted.element() {
        name.cast(&wanted.type_name(data.space))
    } else {
        name
    }
}

/// An initialiser cannot spell out every NaN, so a table with unusual floats holds their bits.
fn stored_element(unit: &Unit, id: Global) -> Scalar {
    let element = unit.pointers.of_global(id).element();
    let bytes = unit.module.globals[id].contents.as_deref().filter(|_| element.is_float()).unwrap_or_default();
    let is_literal = items(element, bytes).iter().all(|item| !item.starts_with("as_"));
    Scalar::int(element.bits(0)).filter(|_| !is_literal).unwrap_or(element)
}

fn items(element: Scalar, bytes: &[u8]) -> Vec<String> {
    let item = |bytes| match element {
        Scalar::I8 | Scalar::I16 => little_endian(bytes).to_string(),
        _ => Expression::literal(element, little_endian(bytes)).to_string(),
    };
    bytes.chunks(Type::of(element).bytes(0) as usize).map(item).collect()
}

pub fn write_constants(unit: &Unit, namer: &mut Namer) -> String {
    let (mut text, mut with_pointers) = (String::new(), String::new());
    for (id, data) in unit.module.globals.iter().filter(|(_, data)| data.space == Space::Constant) {
        let (name, bytes) =
            (&unit.globals[id], data.contents.as_deref().filter(|bytes| !bytes.is_empty()).unwrap_or(&[0]));
        if data.relocations.is_empty() {
            let element = stored_element(unit, id);
            let declaration = array(name, element, data.bytes, data.align);
            line!(text, "\nconstant {declaration} = {{\n{}\n}};", table(&items(element, bytes)));
            continue;
        }
        let (ty, (fields, values)) = (namer.internal(&format!("{}_t", data.name)), fields(unit, data, bytes));
        line!(text, "\ntypedef struct __attribute__((packed, aligned({}))) {{\n{fields}}} {ty};", data.align);
        line!(text, "extern constant {ty} {name};");
        line!(with_pointers, "\nconstant {ty} {name} = {{\n{}\n}};", table(&values));
    }
    text + &with_pointers
}

/// The members and initialisers of a struct for a constant that holds pointers.
fn fields(unit: &Unit, data: &GlobalData, bytes: &[u8]) -> (String, Vec<String>) {
    let (mut fields, mut values, mut done) = (String::new(), Vec::new(), 0);
    let mut relocations = data.relocations.clone();
    relocations.sort_by_key(|relocation| relocation.offset);
    for relocation in relocations.into_iter().map(Some).chain([None]) {
        let start = relocation.map_or(bytes.len(), |relocation| relocation.offset as usize);
        if done < start {
            line!(fields, "    uchar at{done}[{}];", start - done);
            values.push(format!("{{{}}}", items(Scalar::I8, &bytes[done..start]).join(", ")));
        }
        if let Some(relocation) = relocation {
            done = start + unit.module.pointer_bits as usize / 8;
            line!(fields, "    {}uchar *at{start};", qualifier(Space::Constant));
            values.push(format!("{} + {}", address(unit, relocation.target), little_endian(&bytes[start..done])));
        }
    }
    (fields, values)
}
