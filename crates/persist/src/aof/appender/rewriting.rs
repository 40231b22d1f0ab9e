//! The appender's part in a rewrite: moving on to a new file, and replacing the old ones.

use std::io;
use std::sync::Arc;

use super::Appender;
use crate::aof::base::Base;
use crate::aof::folder::Folder;
use crate::aof::manifest::Part;

impl Appender {
    /// Moves on to a new incremental file and returns it, if the AOF is on. After a failure the old
    /// file goes on taking the writes.
    pub(super) fn switch_file(&mut self) -> io::Result<Option<Part>> {
        self.write();
        // These writes came before the rewrite's snapshot, so the old file must stay to take them.
        if !self.unwritten.is_empty() {
            return Err(io::Error::other(self.failure.clone().unwrap_or_default()));
        }
        self.sync();
        let folder = match &mut self.folder {
            Some(folder) => folder,
            unread => unread.insert(Folder::open(Arc::clone(&self.disk), &self.shared.settings)?),
        };
        if self.shared.appends_writes() {
            self.file = Some(folder.add_increment(self.is_whole)?);
        }
        Ok(self.file.as_ref().map(|file| file.part.clone()))
    }

    /// Once both halves of a rewrite are there, makes them the AOF.
    pub(super) fn finish_rewrite(&mut self) -> Option<io::Result<()>> {
        let switch = self.switch.take_if(|_| self.base.is_some())?;
        let base = self.base.take()?;
        if !self.is_whole {
            self.seal();
        }
        let (outcome, _) = self.timed("aof-rename", |appender| {
            switch.and_then(|increment| appender.replace_with(base, increment))
        });
        if outcome.is_err() && !self.is_whole {
            self.file = None;
        }
        Some(outcome)
    }

    fn replace_with(&mut self, base: io::Result<Base>, increment: Option<Part>) -> io::Result<()> {
        let folder = self.folder.as_mut().expect("the switch has read the folder");
        if let (Err(_), Some(file), false) = (&base, &self.file, self.is_whole) {
            folder.discard(&file.part);
        }
        if let (None, Some(failure)) = (&self.file, &self.failure) {
            return Err(io::Error::other(failure.clone()));
        }
        folder.replace(base?, increment.as_ref())?;
        self.size = folder.size(folder.manifest().parts()).unwrap_or(self.size);
        self.base_size = self.size;
        // Had the AOF been switched off since the rewrite began, even for a moment, the file would
        // be closed.
        self.is_whole = self.file.is_some();
        self.failure.take_if(|_| self.unwritten.is_empty());
        Ok(())
    }
}
