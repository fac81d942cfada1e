"""scripts/check_circles.py, on small workspaces."""

import sys

import pytest

from harness import tools
from harness.process import run

ROOT = "mod a;\nmod b;\n"
B_USES_A = "use crate::a::A;\npub struct B;\n"


@pytest.fixture
def circles(tmp_path):
    """The first line of each circle that is reported for these files of one crate."""

    def check(files, package="crates/one"):
        (tmp_path / "Cargo.toml").write_text('[workspace]\nmembers = ["crates/*"]\n')
        for name, text in files.items():
            path = tmp_path / package / "src" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        done = run([sys.executable, tools.ROOT / "scripts/check_circles.py", tmp_path])
        found = [line for line in done.stdout.splitlines() if ": a circle of " in line]
        assert done.returncode == (1 if found else 0), done.stdout + done.stderr
        return found

    return check


@pytest.mark.parametrize(
    ("root", "a"),
    [
        ("", "use crate::b::B;"),
        ("", "use super::b;"),
        ("", "use {std::fmt, crate::{b::{self as other}}};"),
        ("", "use crate::b::*;"),
        ("", "fn f() { let _ = 0..crate::b::LIMIT; }"),
        ("", "fn f<'x>(_: &'x str) -> char { '\"'; super::b::g(); '\"' }"),
        ("", "mod inner { use super::super::b::B; }"),
        ("", "#[cfg(test)]\nmod tests {}\nuse crate::b::B;"),
        ("", "struct S { #[cfg(test)] seen: bool, b: crate::b::B }"),
        ("", "#[cfg(not(test))]\nuse crate::b::B;"),
        ("pub use b::B;", "use crate::B;"),
        ("pub use self::b::B as Renamed;", "fn f() { crate::Renamed::new(); }"),
        ("pub use b::*;", "use crate::B;"),
        ("use b::B;", "use super::*;\nfn f(_: B) {}"),
    ],
)
def test_a_circle_is_found_however_it_is_spelt(circles, root, a):
    files = {"lib.rs": ROOT + root, "a.rs": a, "b.rs": B_USES_A}
    assert circles(files) == ["crates/one/src: a circle of a, b"]


@pytest.mark.parametrize(
    "a",
    [
        "#[cfg(test)]\nmod tests { use crate::b::B; }",
        "#[cfg(test)]\nmod tests;",
        "#[cfg(test)]\nuse crate::{b::B, b};",
        "#[cfg(test)]\nfn f<X, Y>(_: X) -> crate::b::B { crate::b::B }",
        "/// [`crate::b::B`]\n/* /* nested */ crate::b::B */",
        'const S: [&str; 2] = ["\\" crate::b::B", r#"" crate::b::B"#];',
        "use other::b::B;",
        "use crate::Own;",
    ],
)
def test_what_production_code_does_not_import_makes_no_circle(circles, a):
    root = ROOT + "pub struct Own(a::A, b::B);"
    files = {"lib.rs": root, "a.rs": a, "a/tests.rs": "use crate::b::B;", "b.rs": B_USES_A}
    assert circles(files) == []


def test_a_folder_counts_as_one_in_a_longer_circle(circles):
    files = {
        "main.rs": ROOT + "mod c;\nmod outside;",
        "a/mod.rs": "mod used;\nmod user;\npub use used::A;",
        "a/used.rs": "pub struct A;",
        "a/user.rs": "use crate::c::C;",
        "b.rs": B_USES_A,
        "c.rs": "use crate::b::B;",
        "outside.rs": B_USES_A,
    }
    assert circles(files, package=".") == ["src: a circle of a, b, c"]


def test_files_of_one_folder_may_use_each_other_but_a_folder_within_it_may_not(circles):
    files = {
        "lib.rs": "mod top;",
        "top/mod.rs": ROOT + "use b::B;\nstruct Own;",
        "top/a.rs": "use super::{B, Own};",
        "top/b.rs": "use super::a::A;",
    }
    assert circles(files) == []
    files |= {"top/b.rs": "mod deep;", "top/b/deep.rs": "use crate::top::a::A;"}
    assert circles(files) == ["crates/one/src/top: a circle of a, b"]
