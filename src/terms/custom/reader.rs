//! The functions through which the caller's text reads its tensors.

use crate::error::{Error, Result};
use crate::spec::Input;
use crate::tensor::{Element, HostTensor, Layout, exact_float};

const AXES: [&str; 4] = ["a", "b", "c", "d"];

/// `user_NAME`, which gives an `f32`, or `int_NAME`, which gives an `i32`.
#[derive(Debug)]
pub(super) struct Reader {
    /// Its `NAME`.
    tensor: String,
    gives_integers: bool,
    /// Among the caller's tensors.
    number: usize,
    axes: usize,
    element: Element,
}

impl Reader {
    pub(super) fn both(tensor: &str, number: usize, layout: &Layout) -> [Self; 2] {
        let (axes, element) = (layout.shape().len(), layout.element());
        [false, true].map(|gives_integers| Self {
            tensor: tensor.into(),
            gives_integers,
            number,
            axes,
            element,
        })
    }

    pub(super) fn name(&self) -> String {
        format!("{}_{}", if self.gives_integers { "int" } else { "user" }, self.tensor)
    }

    pub(super) fn input(&self) -> Input {
        Input::USERS[self.number]
    }

    /// Whether its result cannot hold every integer of the tensor's type.
    pub(super) fn may_misread(&self) -> bool {
        self.element == Element::U32 || (self.element == Element::I32 && !self.gives_integers)
    }

    pub(super) fn check_element(&self) -> Result<()> {
        if self.gives_integers && self.element.is_float() {
            let expected = format!("integers or flags, for {}", self.name());
            return Err(Error::element(self.argument(), expected, self.element));
        }
        Ok(())
    }

    /// Refuses a tensor in which it would misread an integer.
    pub(super) fn check_values(&self, array: &HostTensor<'_>) -> Result<()> {
        let is_misread = |&integer: &i64| {
            if self.gives_integers {
                i32::try_from(integer).is_err()
            } else {
                exact_float(integer).is_none()
            }
        };
        let mut integers = array.integers().into_iter().flatten().copied();
        let Some(stray) = integers.find(is_misread) else { return Ok(()) };
        let expected = if self.gives_integers {
            format!("integers that fit the i32 of {}", self.name())
        } else {
            format!("integers that f32 holds exactly (int_{} reads any i32)", self.tensor)
        };
        Err(Error::value(self.argument(), expected, stray))
    }

    /// The kernel's functions behind it: one finds a word of the copy, and one converts that.
    pub(super) fn callees(&self) -> [String; 2] {
        let copied = if self.element.is_wide_integer() { self.element } else { Element::F32 };
        [format!("custom_read_{}", self.number), format!("custom_{}_of_{copied}", self.result())]
    }

    pub(super) fn source(&self) -> String {
        let index = [&["0"; 4][self.axes..], &AXES[..self.axes]].concat().join(", ");
        let [read, convert] = self.callees();
        format!("{} {{\n    return {convert}({read}(vec4i({index})));\n}}\n", self.signature())
    }

    /// One line that takes its place while the caller's text is checked.
    pub(super) fn stand_in(&self) -> String {
        format!("{} {{ return {}(); }} ", self.signature(), self.result())
    }

    fn signature(&self) -> String {
        let arguments: Vec<_> =
            AXES[..self.axes].iter().map(|axis| format!("{axis}: i32")).collect();
        format!("fn {}({}) -> {}", self.name(), arguments.join(", "), self.result())
    }

    fn result(&self) -> Element {
        if self.gives_integers { Element::I32 } else { Element::F32 }
    }

    fn argument(&self) -> String {
        format!("user_{}", self.tensor)
    }
}
