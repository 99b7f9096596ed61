//! Draws pictures with the command, and reads them back.

use std::collections::HashSet;

use safetensors::Dtype;
use tiny_skia::Pixmap;

use super::{Folder, assert_fails, finish, without_adapter};
use crate::files::File;

/// The lines of text in an SVG, which must be well-formed and hold only shapes and text.
fn texts(svg: &[u8]) -> Vec<String> {
    const ELEMENTS: [&str; 8] = ["svg", "g", "rect", "line", "polyline", "path", "circle", "text"];
    let document = roxmltree::Document::parse(str::from_utf8(svg).unwrap()).unwrap();
    let elements = || document.descendants().filter(|node| node.is_element());
    assert!(elements().all(|element| ELEMENTS.contains(&element.tag_name().name())));
    let lines = elements().filter(|element| element.has_tag_name("text"));
    lines.map(|line| line.text().unwrap_or_default().trim().into()).collect()
}

/// Runs a command that takes the file's name last, and returns the file.
#[track_caller]
fn draw(folder: &Folder, arguments: &str, name: &str) -> Vec<u8> {
    finish(folder.command(arguments).arg(name), 0);
    folder.read(name)
}

#[track_caller]
fn assert_has(svg: &[u8], lines: &[&str]) {
    let texts = texts(svg);
    for line in lines {
        assert!(texts.iter().any(|text| text == line), "{line:?} is not among {texts:?}");
    }
}

#[track_caller]
fn assert_says(folder: &Folder, arguments: &str, lines: &[&str]) {
    assert_has(&draw(folder, &format!("plot {arguments} --out"), "out.svg"), lines);
}

/// For each heat map and colour bar in an SVG, the cells that have a colour, as (row, column).
fn coloured_cells(svg: &[u8]) -> Vec<HashSet<(usize, usize)>> {
    let document = roxmltree::Document::parse(str::from_utf8(svg).unwrap()).unwrap();
    let cells_of_run = |run: &str| {
        let numbers: Vec<usize> = run.split([' ', 'h']).map(|n| n.parse().unwrap()).collect();
        let [first, row, length] = numbers[..] else { panic!("{run}") };
        (first..first + length).map(move |column| (row, column))
    };
    let cells_of_map = |map: roxmltree::Node| {
        let paths = map.children().filter_map(|path| path.attribute("d"));
        paths.flat_map(|runs| runs.split('M').skip(1)).flat_map(cells_of_run).collect()
    };
    document.descendants().filter(|node| node.has_tag_name("g")).map(cells_of_map).collect()
}

fn plain() -> Folder {
    Folder::with_case(&File::plain(4, 2))
}

#[test]
fn every_picture_comes_in_both_formats_with_no_input() {
    let folder = plain();
    let pictures: [(&str, &[&str]); 6] = [
        ("plot patterns --out", &["Full", "Dilated", "Random", "BigBird", "key", "visible"]),
        ("plot scores --out", &["Content scores", "Position scores", "Weights", "score"]),
        ("plot buckets --out", &["distance j − i", "bucket", "distances", "later keys"]),
        ("plot profiles --out", &["Shaw", "T5", "ALiBi", "Together", "m = 1/4"]),
        ("plot schemes --out", &["No position", "Shaw", "T5", "Mean weight by distance"]),
        (
            "compare --lengths 32,64 --repeat 1 --plot",
            &["tokens", "milliseconds", "MiB", "staged dense", "fused dense", "sparse"],
        ),
    ];
    for (arguments, lines) in pictures {
        assert_has(&draw(&folder, arguments, "out.svg"), lines);
        let png = Pixmap::decode_png(&draw(&folder, arguments, "out.PNG")).unwrap();
        let is_coloured = |pixel: &&[u8; 4]| pixel[0].abs_diff(pixel[2]) > 60;
        let coloured = png.data().as_chunks().0.iter().filter(is_coloured).count();
        assert!(coloured > 5000, "{arguments}: {coloured} coloured pixels");
    }
}

#[test]
fn pictures_without_weights_need_no_adapter_and_take_their_own_name() {
    let folder = plain();
    for name in ["patterns", "buckets", "profiles"] {
        finish(without_adapter(&mut folder.command(&format!("plot {name}"))), 0);
        assert!(!texts(&folder.read(&format!("{name}.svg"))).is_empty());
    }
}

#[test]
fn patterns_show_their_pairs_and_sparsity() {
    let folder = plain();
    let pairs = ["1,024 pairs", "154 pairs", "148 pairs", "268 pairs", "358 pairs", "85.0% sparse"];
    assert_says(&folder, "patterns --tokens 32 --window 2 --dilation 2", &pairs);

    let described = r#"patterns --tokens 32 --pattern [{"type":"global","tokens":[5]}]"#;
    assert_says(&folder, described, &["Pattern 1", "global", "63 pairs"]);
    let cross = (0..32).flat_map(|other| [(5, other), (other, 5)]).collect();
    assert_eq!(coloured_cells(&folder.read("out.svg")), [cross]);
}

#[test]
fn a_selected_part_shows_the_keys_that_its_case_lists() {
    let file = File::plain(4, 2)
        .with("selected", Dtype::I32, &[2, 2], &[3.0, -1.0, 0.0, 2.0])
        .described(r#"{"pattern": [{"type": "selected", "rows": 2}]}"#);
    let folder = Folder::with_case(&file);
    assert_says(&folder, "patterns case", &["6 pairs"]);
    let listed = [(0, 3), (1, 3), (2, 0), (2, 2), (3, 0), (3, 2)].into();
    assert_eq!(coloured_cells(&folder.read("out.svg")), [listed]);
}

#[test]
fn the_gallery_has_neighbourhoods_chunks_and_keys() {
    let arguments = "patterns --show neighbourhood,chunks,keys --tokens 32 --window 2 --global 3";
    assert_says(&plain(), arguments, &["Neighbourhood", "160 pairs", "128 pairs", "96 pairs"]);
}

#[test]
fn a_grid_is_drawn_as_an_image_for_each_chosen_query() {
    let folder = plain();
    let cells = |rows: &[usize], columns: &[usize]| -> HashSet<_> {
        rows.iter().flat_map(|&row| columns.iter().map(move |&column| (row, column))).collect()
    };
    let image = r#"[{"type":"neighbourhood","shape":[6,9],"size":[3,2],"dilation":[1,4]}]"#;
    let lines = ["Patterns over 54 tokens", "Row 0", "Row 32", "at (3, 5), 6 keys", "the query"];
    assert_says(&folder, &format!("patterns --pattern {image} --queries 0,32"), &lines);
    let expected = [cells(&[0, 1, 2], &[0, 4]), cells(&[2, 3, 4], &[1, 5])];
    assert_eq!(coloured_cells(&folder.read("out.svg"))[1..], expected);

    // The one query is the last token, in the second frame.
    let video = r#"{"pattern": [{"type": "chunks", "shape": [2, 3, 4], "size": [2, 2, 2]}]}"#;
    let file = File::plain(24, 1).with("q", Dtype::F32, &[1, 1], &[1.0]).described(video);
    folder.write("case", file.bytes());
    assert_says(&folder, "patterns case", &["at (1, 2, 3), 4 keys", "frame 0", "frame 1"]);
    let frame = cells(&[2], &[2, 3]);
    assert_eq!(coloured_cells(&folder.read("out.svg"))[1..], [frame.clone(), frame]);
}

#[test]
fn a_long_pattern_is_drawn_by_block_density() {
    let folder = plain();
    let bar = "share of each block of 100 × 100 that is visible (white is 0)";
    let arguments = "patterns --show window --tokens 12800 --window 1 --causal";
    assert_says(&folder, arguments, &["25,599 pairs", "99.984% sparse", bar]);
    let band = (0..128_usize).flat_map(|row| [(row, row), (row, row.saturating_sub(1))]).collect();
    assert_eq!(coloured_cells(&folder.read("out.svg"))[0], band);
}

#[test]
fn the_weights_drawn_are_those_of_the_chosen_item_head_and_rows() {
    // Item 1's head 2 has the only pairs: keys 3 and 4 of row 4.
    let mut mask = [0.0; 2 * 3 * 6 * 6];
    mask[(5 * 6 + 4) * 6 + 3..][..2].fill(1.0);
    let add = |file: File, name| file.with(name, Dtype::F32, &[2, 3, 6, 2], &[1.0]);
    let file = ["q", "k", "v"].into_iter().fold(File::default(), add);
    let file = file.with("mask", Dtype::BOOL, &[2, 3, 6, 6], &mask);
    let folder = Folder::with_case(&file.described(r#"{"pattern": [{"type": "mask"}]}"#));

    let caption = "batch item 1, head 2, rows 3 to 5 of 6, keys 1 to 4 of 6";
    // Each map of `scores` is followed by its colour bar, and the weights come last.
    for (picture, map) in [("scores", 4), ("schemes", 0)] {
        let arguments = format!("{picture} case --item 1 --head 2 --rows 3..6 --keys 1..5");
        assert_says(&folder, &arguments, &[caption]);
        assert_eq!(coloured_cells(&folder.read("out.svg"))[map], [(1, 2), (1, 3)].into());
    }
    assert_says(&folder, "patterns case --item 1 --head 2", &["2 pairs"]);
    assert_eq!(coloured_cells(&folder.read("out.svg")), [[(4, 3), (4, 4)].into()]);
}

#[test]
fn every_scheme_and_odd_cases_can_be_drawn() {
    let folder = plain();
    for (scheme, name) in [("alibi", "ALiBi"), ("shaw", "Shaw"), ("xl", "Transformer-XL")] {
        let title = format!("{name}: scores and weights");
        assert_says(&folder, &format!("scores --scheme {scheme}"), &[&title]);
    }
    folder.write("case", File::plain(1, 1).bytes());
    assert_says(&folder, "schemes case", &["The weights of query row 0"]);
    folder.write("case", File::vector("models/t5_textbook").bytes());
    assert_says(&folder, "schemes case", &["the file's own table", "a made-up table"]);
    folder.write("case", File::vector("edges/dense_nan_in_padding").bytes());
    assert_says(&folder, "scores case", &["NaN or infinite"]);
}

#[test]
fn an_axis_names_only_rows_that_exist() {
    let one_row = File::plain(5000, 1).with("q", Dtype::F32, &[1, 1], &[1.0]);
    let svg = draw(&Folder::with_case(&one_row), "plot patterns case --out", "out.svg");
    let labels = texts(&svg).into_iter().skip_while(|text| text != "key").skip(1);
    // The labels of the rows come first, then those of the keys from the last one.
    assert_eq!(labels.take(2).collect::<Vec<_>>(), ["0", "4000"]);
}

#[test]
fn text_from_a_file_stays_text() {
    let folder = plain();
    // Windows allows neither markup nor control characters in a file's name.
    let name = if cfg!(windows) { "é &amp; ']]" } else { "<script>é &amp; \"']]>\u{1}" };
    folder.write(name, folder.read("case"));
    for picture in ["patterns", "scores"] {
        finish(folder.command("plot --out out.svg").args([picture, name]), 0);
        assert_has(&folder.read("out.svg"), &[&name.replace('\u{1}', "\u{FFFD}")]);
    }
}

#[test]
fn bad_input_names_what_exists_and_changes_no_file() {
    let folder = Folder::with_case(&File::vector("models/shaw_vits"));
    folder.write("out.svg", "precious");
    folder.write("case.png", folder.read("case"));
    folder.write("empty", "");
    for (arguments, cause) in [
        ("scores case --head 3", "--head 3 does not exist: the heads are 0 to 2"),
        ("patterns case --head 3", "the heads are 0 to 2"),
        ("patterns --head 1", "head"),
        ("schemes --head 4", "the heads are 0 to 3"),
        ("scores case --item 2", "the batch items are 0 to 1"),
        ("schemes case --row 24", "--row 24 does not exist: the rows are 0 to 23"),
        ("schemes case --row 9 --rows 2..5", "--row 9 is outside --rows 2..5"),
        ("scores case --rows 20..25", "the rows are 0..24"),
        ("scores case --keys 0..25", "the keys are 0..24"),
        ("scores --rows 5..5", "START below END"),
        ("scores absent", "cannot read absent"),
        ("scores empty", "not valid safetensors"),
        ("scores case --scheme t5", "--scheme"),
        ("patterns --dilation 0", "dilation"),
        ("patterns --global 65", "--global"),
        ("patterns --block 65", "whole blocks of 65"),
        ("patterns --tokens 0", "--tokens"),
        ("patterns --pattern [{\"type\":\"windwo\"}]", "\"window\""),
        ("patterns --queries 3", "--queries needs a neighbourhood or chunks"),
        ("patterns --queries 64", "--queries 64 does not exist: the rows are 0 to 63"),
        (
            r#"patterns --tokens 9 --pattern [{"type":"chunks","shape":[2,4],"size":[2,2]}]"#,
            "shape",
        ),
        (r#"patterns --pattern [{"type":"chunks","shape":[1e9,1e9],"size":[2,2]}]"#, "limit"),
        ("buckets --max-distance 8", "max_distance"),
    ] {
        assert_fails(&mut folder.command(&format!("plot {arguments} --out out.svg")), 2, cause);
    }
    for (arguments, cause) in [
        ("plot buckets --out out.pdf", ".svg or .png"),
        ("plot buckets --out absent/out.svg", "cannot write absent/out.svg"),
        ("plot scores case.png --out case.png", "overwrite"),
        ("compare --plot out", ".svg or .png"),
        ("compare --dilation 0 --plot out.svg", "dilation"),
    ] {
        assert_fails(&mut folder.command(arguments), 2, cause);
    }
    for arguments in ["plot scores --out out.svg", "compare --plot out.svg"] {
        assert_fails(without_adapter(&mut folder.command(arguments)), 3, "lavapipe");
    }
    assert_eq!(folder.read("out.svg"), b"precious");
    assert_eq!(folder.read("case.png"), folder.read("case"));
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 4);
}

#[test]
fn a_png_has_its_text_and_no_gaps_between_cells() {
    let arguments = "plot patterns --show full --tokens 127 --out";
    let png = Pixmap::decode_png(&draw(&plain(), arguments, "out.png")).unwrap();
    let rows: Vec<_> = png.pixels().chunks(png.width() as usize).collect();
    let title_ink = rows[..70].concat().iter().filter(|pixel| pixel.red() < 60).count();
    assert!(title_ink > 1000, "{title_ink} dark pixels in the title");

    let middle: Vec<_> = rows.iter().map(|row| row[row.len() / 2]).collect();
    let cell = middle[middle.len() / 2];
    let longest_run = middle.split(|&pixel| pixel != cell).map(<[_]>::len).max().unwrap();
    assert!(cell.blue() > cell.red() && longest_run > 300, "{longest_run} pixels of {cell:?}");
}

#[test]
fn a_long_name_in_any_script_is_cut_to_fit() {
    let folder = plain();
    let name = format!("שלום 注意 é\u{301} {}", "W".repeat(200));
    folder.write(&name, folder.read("case"));
    for out in ["out.png", "out.svg"] {
        finish(folder.command("plot patterns").args([&name, "--out", out]), 0);
    }
    let texts = texts(&folder.read("out.svg"));
    let cut = texts.iter().find_map(|text| text.strip_suffix('…')).unwrap();
    assert!(name.starts_with(cut) && cut.ends_with("WWWW"), "{cut}");
}
