//! Where the compiler finds a file by its name.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{File, FileResolver};

/// A file's text, less the byte order mark that the compiler would refuse.
pub(super) fn read(path: &Path) -> io::Result<String> {
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

/// Files in any of some folders, of which the first counts.
#[derive(Clone)]
pub(super) struct Folders(pub Vec<PathBuf>);

impl Folders {
    pub fn text(&self, name: &str) -> Option<io::Result<String>> {
        let path = self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file())?;
        Some(read(&path).map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}"))))
    }
}

impl FileResolver for Folders {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.text(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        File::from_source(name, &text.map_err(protox::Error::new)?)
    }
}

/// Files by name, each as its text or as a descriptor in base64, which some clients register.
pub(super) struct InMemory(pub HashMap<String, String>);

impl FileResolver for InMemory {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.0.get(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        match descriptor_in(text) {
            Some(file) => Ok(FileDescriptorProto { name: Some(name.to_owned()), ..file }.into()),
            None => File::from_source(name, text),
        }
    }
}

pub(super) fn descriptor_in(text: &str) -> Option<FileDescriptorProto> {
    FileDescriptorProto::decode(&BASE64_STANDARD.decode(text).ok()?[..]).ok()
}
