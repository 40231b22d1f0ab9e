//! Telling the files of `--check` apart, by their extensions or else by how they start.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use slotwise_persist::Data;

use crate::config::BYTE_ORDER_MARK;
use crate::problems::Problems;

/// Enough to get past the comments at the top of a text.
const HEAD_SIZE: u64 = 256 * 1024;

/// Paths are absolute, since the check moves to `dir`. Only the configuration is read before that.
#[derive(Default)]
pub(super) struct Inputs {
    pub(super) config: Option<PathBuf>,
    pub(super) acl_files: Vec<PathBuf>,
    pub(super) data: Vec<Data>,
}

enum Kind {
    Config,
    Acl,
    Snapshot,
    Commands,
    Manifest,
    Folder,
}

impl Inputs {
    pub(super) fn sort(files: &[PathBuf], problems: &mut Problems) -> Result<Self> {
        let mut inputs = Self::default();
        for file in files {
            let kind = kind(file).with_context(|| format!("cannot read {}", file.display()));
            let Some(kind) = problems.note(kind) else { continue };
            let path = std::path::absolute(file)?;
            match kind {
                Kind::Config => ensure!(
                    inputs.config.replace(file.clone()).is_none(),
                    "--check takes one configuration, and {} is a second; --include adds a file",
                    file.display()
                ),
                Kind::Acl => inputs.acl_files.push(path),
                Kind::Snapshot => inputs.data.push(Data::Snapshot(path)),
                Kind::Commands => inputs.data.push(Data::Commands(path)),
                Kind::Manifest => inputs.data.push(Data::Manifest(path)),
                Kind::Folder => {
                    let manifests = problems.note(manifests_in(&path)).unwrap_or_default();
                    inputs.data.extend(manifests.into_iter().map(Data::Manifest));
                }
            }
        }
        Ok(inputs)
    }
}

fn kind(path: &Path) -> Result<Kind> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Ok(Kind::Folder);
    }
    Ok(match path.extension().and_then(|extension| extension.to_str()) {
        Some("conf") => Kind::Config,
        Some("acl") => Kind::Acl,
        Some("rdb") => Kind::Snapshot,
        Some("aof") => Kind::Commands,
        Some("manifest") => Kind::Manifest,
        // Looking into a pipe would use up its start.
        _ if !metadata.is_file() => Kind::Config,
        _ => {
            let mut head = Vec::new();
            File::open(path)?.take(HEAD_SIZE).read_to_end(&mut head)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            match kind_by_head(&head) {
                // An AOF may start with a snapshot.
                Kind::Snapshot if name.contains(".aof") => Kind::Commands,
                kind => kind,
            }
        }
    })
}

fn kind_by_head(head: &[u8]) -> Kind {
    let is_utf16 = matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let lines = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).split(|&byte| byte == b'\n');
    let words = lines.filter_map(|line| line.trim_ascii().split(u8::is_ascii_whitespace).next());
    let first_words = words.filter(|word| !matches!(word, [] | [b'#', ..]));
    let is_user = |word: &[u8]| word.eq_ignore_ascii_case(b"user");
    match first_words.clone().next() {
        Some([b'*', b'0'..=b'9', ..]) => Kind::Commands,
        _ if head.contains(&0) && !is_utf16 => Kind::Snapshot,
        Some(_) if first_words.clone().all(is_user) => Kind::Acl,
        _ => Kind::Config,
    }
}

fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let names = names.filter(|name| name.ends_with(".manifest") && !name.starts_with("temp-"));
    let mut paths: Vec<_> = names.map(|name| folder.join(name)).collect();
    ensure!(!paths.is_empty(), "{} holds no manifest of an AOF", folder.display());
    paths.sort();
    Ok(paths)
}
