//! Writing the files that an operator also edits.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

/// Replaces the file at once, so that a crash leaves the old one or the new. The file keeps its
/// permissions.
pub(crate) fn replace(path: &Path, text: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(Path::new("/"));
    // tempfile's own way to create it would put the random name in errors.
    let create = |path: &Path| File::options().write(true).create_new(true).mode(0o600).open(path);
    let mut file = tempfile::Builder::new().make_in(folder, create)?;
    if let Ok(former) = fs::metadata(&path) {
        file.as_file().set_permissions(former.permissions())?;
    }
    file.write_all(text)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(folder)?.sync_all()
}

/// Fails as opening the file for writing would, but neither opens nor creates it.
pub(crate) fn may_write(path: impl AsRef<Path>) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    Ok(match access(&path, AccessFlags::W_OK) {
        Ok(()) if path.is_dir() => Err(Errno::EISDIR),
        Err(Errno::ENOENT) => access(path.parent().unwrap_or(&path), AccessFlags::W_OK),
        outcome => outcome,
    }?)
}
