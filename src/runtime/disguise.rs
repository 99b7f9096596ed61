//! Keeps a driver from compiling a shader again at each dispatch.
//!
//! Where a branch or a loop depends only on uniforms, Mesa 22's lavapipe builds their values into the
//! shader. It does so at every dispatch, and its disk cache helps only with values that it has seen.
//! So each integer parameter gets a zero added that is no uniform.

/// For a linked shader. `declarations` are the fields of its `Params`, such as `rows: u32`.
pub(super) fn disguise_params(source: &str, declarations: &[String]) -> String {
    let zero_for = |name: &str| {
        let mut fields = declarations.iter().filter_map(|field| field.split_once(": "));
        match fields.find(|(known, _)| *known == name)?.1 {
            "u32" | "vec4u" => Some("grid_zero"),
            "i32" => Some("i32(grid_zero)"),
            _ => None,
        }
    };
    let mut pieces = source.split("params.");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let (name, rest) = piece.split_at(end.unwrap_or(piece.len()));
        text += &match zero_for(name) {
            Some(zero) => format!("(params.{name} + {zero}){rest}"),
            None => format!("params.{piece}"),
        };
    }
    let Some((before, main)) = text.split_once("\nfn main(") else { return text };
    // Every grid is flat.
    let main = main.replacen(") {\n", ") {\n    grid_zero = grid_size.y - 1u;\n", 1);
    format!(
        "{before}\nfn main(@builtin(num_workgroups) grid_size: vec3u, {main}\
         \nvar<private> grid_zero: u32;\n"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_names_of_integers_are_disguised() {
        let fields = ["row: i32", "rows: vec4u", "scale: f32"].map(String::from);
        let source = "\nfn main() {\n    _ = f(params.rows.x, params.row, params.scale);\n}\n";
        assert_eq!(
            super::disguise_params(source, &fields),
            "\nfn main(@builtin(num_workgroups) grid_size: vec3u, ) {\n    \
             grid_zero = grid_size.y - 1u;\n    \
             _ = f((params.rows + grid_zero).x, (params.row + i32(grid_zero)), params.scale);\n}\n\
             \nvar<private> grid_zero: u32;\n"
        );
    }
}
