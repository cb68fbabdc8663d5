//! `__attribute__`, and the pragmas that stand where one may.

use quadrille_ir::{Inlining, Unroll};

use super::Parser;
use crate::c::limits::ALIGNMENT;
use crate::c::report::Checked;
use crate::c::token::{Kind, Token, word::*};
use crate::c::types::{Qualified, Ty, VECTOR_WIDTHS};

/// The alignment of the largest type, `long16`.
const GREATEST_ALIGNMENT: u16 = 128;

#[derive(Clone, Copy)]
pub enum VectorSize {
    Elements(i128),
    Bytes(i128),
}

#[derive(Clone, Default)]
pub struct Attributes {
    /// Zero if none is asked for.
    pub align: u16,
    pub is_packed: bool,
    pub is_overloadable: bool,
    pub is_weak: bool,
    pub is_elementwise: bool,
    pub inlining: Inlining,
    pub unroll: Unroll,
    pub vector: Option<VectorSize>,
    pub required_local_size: Option<[u32; 3]>,
    /// Those that apply to kernels, as `CL_KERNEL_ATTRIBUTES` spells them.
    pub of_kernel: Vec<String>,
}

fn bare(name: &str) -> &str {
    name.strip_prefix("__").and_then(|name| name.strip_suffix("__")).unwrap_or(name)
}

/// Whether the attribute is obeyed, or known to need nothing.
pub fn is_attribute(name: &str) -> bool {
    const KNOWN: &str = "aligned packed overloadable always_inline noinline opencl_unroll_hint ext_vector_type \
        vector_size reqd_work_group_size work_group_size_hint vec_type_hint const pure unused used convergent \
        noduplicate nothrow noreturn fallthrough deprecated warn_unused_result nonnull may_alias hot cold flatten \
        endian nosvm visibility optnone format weak";
    KNOWN.split(' ').any(|known| known == bare(name))
}

impl Parser<'_> {
    /// Reads any number of attributes.
    pub(super) fn attributes(&mut self, into: &mut Attributes) -> Checked<()> {
        loop {
            let token = self.peek();
            if !matches!(
                token.name,
                ATTRIBUTE | PRAGMA_UNROLL | PRAGMA_PACK | CONTRACT_ON | CONTRACT_OFF | CONTRACT_DEFAULT
            ) {
                return Ok(());
            }
            match self.advance().name {
                ATTRIBUTE => self.parenthesized(|this| this.parenthesized(|this| this.attribute_list(into)))?,
                PRAGMA_UNROLL => into.unroll = self.unroll_count()?,
                PRAGMA_PACK => {
                    self.packing =
                        self.parenthesized(|this| (!this.is(RPAREN)).then(|| this.alignment()).transpose())?
                }
                state => {
                    self.check.contracts = state == CONTRACT_ON || state == CONTRACT_DEFAULT && !self.check.is_library
                }
            }
        }
    }

    fn attribute_list(&mut self, into: &mut Attributes) -> Checked<()> {
        loop {
            if self.peek().kind == Kind::Word {
                let name = self.advance();
                self.attribute(name, into)?;
            }
            if !self.eat(COMMA) {
                return Ok(());
            }
        }
    }

    fn attribute(&mut self, token: Token, into: &mut Attributes) -> Checked<()> {
        let name = self.check.names.text(token.name).into_owned();
        match bare(&name) {
            "aligned" if self.is(LPAREN) => into.align = into.align.max(self.parenthesized(Self::alignment)?),
            "aligned" => into.align = into.align.max(GREATEST_ALIGNMENT),
            "packed" => into.is_packed = true,
            "overloadable" => into.is_overloadable = true,
            "weak" => into.is_weak = true,
            "elementwise" if self.check.is_library => into.is_elementwise = true,
            "always_inline" => into.inlining = Inlining::Always,
            "noinline" => into.inlining = Inlining::Never,
            "opencl_unroll_hint" => into.unroll = if self.is(LPAREN) { self.unroll_count()? } else { Unroll::Full },
            "ext_vector_type" => into.vector = Some(VectorSize::Elements(self.parenthesized(Self::integer)?)),
            "vector_size" => into.vector = Some(VectorSize::Bytes(self.parenthesized(Self::integer)?)),
            name @ ("reqd_work_group_size" | "work_group_size_hint") => {
                let size @ [x, y, z] = self.parenthesized(Self::work_group_size)?;
                into.of_kernel.push(format!("{name}({x},{y},{z})"));
                if name.starts_with("reqd") {
                    into.required_local_size = Some(size);
                }
            }
            "vec_type_hint" => {
                let ty = self.parenthesized(Self::type_name)?.ty;
                into.of_kernel.push(format!("vec_type_hint({})", self.check.spell(ty)));
            }
            "address_space" | "mode" | "cleanup" | "alias" => {
                return Err(self.error_about(token, "the attribute `{}` is not supported"));
            }
            other => {
                if !is_attribute(other) {
                    self.check.report.warning(token.at, format!("the unknown attribute `{name}` is ignored"));
                }
                if self.is(LPAREN) {
                    self.skip_group();
                }
            }
        }
        Ok(())
    }

    pub(super) fn alignment(&mut self) -> Checked<u16> {
        let at = self.peek().at;
        let bytes = usize::try_from(self.integer()?).ok().filter(|bytes| bytes.is_power_of_two());
        let bytes = bytes.ok_or_else(|| self.error(at, "an alignment must be a power of two"))?;
        self.check.report.within(ALIGNMENT, bytes, at).map(|()| bytes as u16)
    }

    /// A count in parentheses. It is only a hint, so one that is not a constant leaves the choice to the optimizer.
    fn unroll_count(&mut self) -> Checked<Unroll> {
        self.parenthesized(|this| {
            if this.is(RPAREN) {
                return Ok(Unroll::Full);
            }
            let count = this.assignment()?;
            let count = this.check.value(count)?;
            let count = this.check.try_integer(count).and_then(|count| u32::try_from(count).ok());
            Ok(count.map_or(Unroll::Auto, |count| Unroll::By(count.max(1))))
        })
    }

    fn work_group_size(&mut self) -> Checked<[u32; 3]> {
        let mut sizes = [0; 3];
        for (dimension, size) in sizes.iter_mut().enumerate() {
            if dimension > 0 {
                self.expect(COMMA)?;
            }
            let at = self.peek().at;
            let value = u32::try_from(self.integer()?).ok().filter(|&value| value > 0);
            *size = value.ok_or_else(|| self.error(at, "a work-group size must be a positive 32-bit integer"))?;
        }
        Ok(sizes)
    }

    /// Applies a vector attribute, if there is one, to the element type.
    pub(super) fn vectorized(&mut self, element: Qualified, attributes: &Attributes) -> Checked<Qualified> {
        let bytes = i128::from(self.check.program.types.bytes(element.ty));
        let width = VECTOR_WIDTHS.into_iter().find(|&width| match attributes.vector {
            Some(VectorSize::Elements(count)) => count == width.into(),
            Some(VectorSize::Bytes(total)) => total == bytes * i128::from(width),
            None => false,
        });
        match width {
            _ if attributes.vector.is_none() => Ok(element),
            Some(width) if element.ty.is_scalar_number() && element.ty != Ty::BOOL => {
                Ok(Qualified { ty: element.ty.with_width(width), ..element })
            }
            _ => Err(self.error(self.peek().at, "a vector has 2, 3, 4, 8 or 16 integers or floats")),
        }
    }
}
