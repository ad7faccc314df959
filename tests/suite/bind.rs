//! `renyi bind`: what it writes checks clean and runs.

use std::fs;

use crate::support::{Folder, repository};

const MANIFEST: (&str, &str) = ("renyi.json", r#"{"name": "app", "version": "0.1.0"}"#);

fn assert_clean(folder: &Folder, file: &str) {
    assert_eq!(folder.renyi(&["check", "--strict", file]).exits(0).stdout, "");
    folder.renyi(&["format", "--check", file]).exits(0);
}

#[test]
fn the_bindings_of_the_cases_are_what_bind_writes() {
    let c = ["bind", "text.h", "--module=libc", "--library=libc.so.6,libSystem.B.dylib,ucrtbase"];
    for (case, file, arguments) in
        [("foreign", "libc.ry", &c[..]), ("python", "words.ry", &["bind", "--python", "words"])]
    {
        let folder = Folder::copy_of(&repository(&format!("tests/cases/toolchain/{case}")));
        let expected = (folder.read(file), folder.read("renyi.json"));
        fs::remove_file(folder.path().join(file)).unwrap();
        folder.renyi(arguments).exits(0);
        assert_eq!((folder.read(file), folder.read("renyi.json")), expected);
    }
}

#[test]
fn a_header_as_people_write_it() {
    let header = "\u{feff}#include <stdint.h>
#define API __attribute__((visibility(\"default\")))
#define CALL(a) \\
  call(a);
#ifdef __cplusplus
extern \"C\" {
#endif
/* int hidden(void); */ typedef unsigned int myuint; // caf\u{e9}
typedef struct { int a; } point;
typedef enum { RED, GREEN } colour;
typedef int (*callback)(int);
#ifdef WIDE
typedef long long word;
#else
typedef int word;
#endif
#if 0
int retired(void);
#endif
API extern double hypot(double x, double y) __THROW;
void SetX(unsigned char, myuint end, _Bool ok, colour hypot, const char name[]);
LIB_API(int) count OF((void));
extern unsigned __int64 huge(void);
long labs(long v);
word widen(word v);
point make(int a);
int each(callback visit);
static inline int twice(int a) { return a + a; }
int many(int a, int b, int c, int d, int e, int f, int g);
int variable;
#ifdef __cplusplus
}
#endif
"
    .replace('\n', "\r\n");
    let folder = Folder::with(&[MANIFEST, ("a.h", &header)]);
    let arguments = ["bind", "a.h", "--module", "native.maths", "--library", "libm.so.6"];
    folder.renyi(&arguments).exits(0).says("3 bound, 7 skipped");
    assert_clean(&folder, "native/maths.ry");
    let module = folder.read("native/maths.ry");
    for part in [
        "function hypot(c_x: Float, c_y: Float) returns Float needs foreign",
        "(argument_1: UInt8, c_end: UInt32, ok: Boolean, c_hypot: Int32, name: Text)",
        "function c_count() returns Int32",
        "# skipped: word widen(word v) (a type that depends on the platform)",
    ] {
        assert!(module.contains(part), "{part} is not in:\n{module}");
    }
    assert!(folder.read("renyi.json").contains("\"set_x\": \"SetX\""));
}

#[test]
fn python_records_cross_in_both_directions() {
    let package = r#"
from dataclasses import dataclass
from os.path import join
print("importing")

@dataclass
class Box:
    type: str
    innerWidth: int
    inside: "list[Box]"
    label: str | None = None

def growBox(box: Box, by: int = 1) -> Box:
    """Make it wider."""
    return Box(box.type, box.innerWidth + by, [box])

def loose(x): pass
async def later() -> int: pass
"#;
    let main = r#"module main
  purpose: Grow a box.
import boxes exposing Box
import std.console
import std.python exposing PythonError
public function main() or fails with PythonError needs console, python("box_tools")
  purpose: Grow it.
  let small be Box(py_type: "crate", inner_width: 2, inside: [], label: nothing)
  let large be boxes.grow_box(box: small, py_by: 3) otherwise fail
  console.print("{large.inner_width} {large.inside.length()}")
end
"#;
    let folder = Folder::with(&[MANIFEST, ("box_tools.py", package), ("main.ry", main)]);
    folder.renyi(&["bind", "--python=box_tools", "--module=boxes"]).says("2 bound, 1 skipped");
    assert_clean(&folder, "boxes.ry");
    folder.renyi(&["run", "main.ry"]).exits(0).shows("5 1\n");
}

#[test]
fn a_refusal_changes_nothing() {
    let folder = Folder::with(&[("a.h", "int abs(int v);"), ("mine.ry", "module mine\n")]);
    folder
        .renyi(&["bind", "a.h", "--module=mine", "--library=c"])
        .exits(1)
        .says("will not replace");
    folder.renyi(&["bind", "a.h", "--module=../up", "--library=c"]).exits(1).says("cannot name");
    folder.renyi(&["bind", "--python=absent_module"]).exits(1).says("No module named");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    assert_eq!(folder.read("mine.ry"), "module mine\n");
    folder.renyi(&["bind", "a.h", "--module=libc", "--library=c"]).exits(0).says("\"foreign\"");
}
