//! Puts the filter's module in `OUT_DIR`, for the command to carry.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip1";
const MODULE_INPUTS: [&str; 9] = [
    "src",
    "crates/catalog",
    "crates/detect",
    "crates/json",
    "crates/wire",
    "catalog/entry.schema.json",
    "Cargo.toml",
    "Cargo.lock",
    ".cargo/config.toml",
];

fn main() -> Result<(), Box<dyn Error>> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let embedded = out_dir.join("toolgate.wasm");
    // Clippy and the unit tests need no module, and one takes long to build.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    println!("cargo::rerun-if-env-changed=TOOLGATE_NO_MODULE");
    if env::var_os("CLIPPY_ARGS").is_some() || env::var_os("TOOLGATE_NO_MODULE").is_some() {
        return Ok(fs::write(embedded, [])?);
    }
    println!("cargo::rerun-if-env-changed=TOOLGATE_WASM");
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let module = match env::var_os("TOOLGATE_WASM") {
        Some(path) => {
            let path = workspace.join(path);
            println!("cargo::rerun-if-changed={}", path.display());
            path
        }
        None => build_module(&workspace, &out_dir.join("target"))?,
    };
    fs::copy(&module, embedded).map_err(|error| format!("{}: {error}", module.display()))?;
    Ok(())
}

fn build_module(workspace: &Path, target_dir: &Path) -> Result<PathBuf, Box<dyn Error>> {
    for input in MODULE_INPUTS {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    let libraries = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    if !Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir() {
        let remedy = format!("run `rustup target add {TARGET}`, or set TOOLGATE_WASM to a module");
        return Err(format!("Rust's {TARGET} target is not installed: {remedy}").into());
    }
    let status = Command::new(env::var("CARGO")?)
        // Cargo leaves out LTO unless the cdylib is all that it builds.
        .args(["rustc", "--locked", "--package", "toolgate-filter", "--crate-type", "cdylib"])
        .args(["--target", TARGET, "--profile", "wasm", "--target-dir"])
        .arg(target_dir)
        // `cargo install` ignores the workspace's .cargo/config.toml; a build from here reads it.
        .current_dir(workspace)
        // The host's flags would replace those of .cargo/config.toml.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        // A build directory shared with the outer Cargo would wait for its lock forever.
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        .status()?;
    if !status.success() {
        return Err("the filter's module did not build".into());
    }
    Ok(target_dir.join(TARGET).join("wasm/toolgate_filter.wasm"))
}
