//! `.sf` files and configs as people save them.

use crate::{AXPY, Folder};

#[test]
fn errors_in_the_graph_show_the_line_and_a_caret() {
    let folder = Folder::with_graph("x = input f32[4]\r\n\ty = add(x, z)\r\noutput y");
    folder.refuses("check g.sf", "line 2, column 13");
    folder.refuses("check g.sf", " --> g.sf:2:13\n2 | \ty = add(x, z)\n  | \t           ^\n");
    let long = format!("x = input f32[4]\ny = add(x,{}z)\noutput y", " ".repeat(5000));
    Folder::with_graph(long).refuses("check g.sf", &format!("2 | {}z)\n", " ".repeat(99)));
    Folder::with_graph(b"# fine\n# \xff").refuses("check g.sf", "line 2, column 3: expected UTF-8");
    folder.refuses("check absent.sf", "absent.sf: ");
}

const CONFIG: &str =
    "{\n\"model_type\": \"llama\",\n\"note\": \"Größe\",\n\"rope_theta\": 20000\n}\n";
const ROTATION: &str =
    "# Größe\nx = input f32[2, 4]\ny = rope_at(x, 3, pairing=half, base=20000)\noutput y\n";
const FILES: [(&str, &str); 2] = [(CONFIG, "rope file"), (ROTATION, "explain file --stage graph")];

#[test]
fn text_as_people_save_it_gives_the_same_result() {
    let folder = Folder::with_graph(AXPY);
    for (clean, command) in FILES {
        folder.write("file", clean);
        let expected = folder.succeeds(command);
        assert!(expected.contains("base=20000"));
        for saved in [
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', " \n\n\t").replace(' ', "\t"),
            clean.trim_end().into(),
            clean.replace("20000", "2e4"),
            clean.replace("20000", "2.0E+04"),
            clean.replace("20000", "20000.0"),
        ] {
            folder.write("file", &saved);
            assert_eq!(folder.succeeds(command), expected, "{saved:?}");
        }
    }
}

#[test]
fn another_encoding_is_named() {
    let folder = Folder::with_graph(AXPY);
    for (clean, command) in FILES {
        for text in [clean.into(), format!("\u{feff}{clean}")] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                folder.write("file", text.encode_utf16().flat_map(order).collect::<Vec<_>>());
                folder.refuses(command, "expected UTF-8 text, found UTF-16");
            }
        }
        folder.write("file", clean.chars().map(|latin1| latin1 as u8).collect::<Vec<_>>());
        folder.refuses(command, "expected UTF-8 text, found the byte 0xf6");
    }
}
