//! Whatever the log reader hands out is a command of the file that the request parser reads in the
//! same way, and a file that is cut back where it is torn has the same commands and is whole.

#![no_main]

use slotwise_persist::aof::{Damage, Manifest, Reader, Tail};
use slotwise_resp::Parser;

/// A file's commands, and where it is torn.
fn read(file: &[u8]) -> Result<(Vec<u8>, Option<u64>), Damage> {
    let (mut reader, mut commands) = (Reader::new(file, 0), Vec::new());
    while let Some(batch) = reader.next_batch(|_| Ok(()))? {
        let mut rest = &batch.commands[..];
        for offset in batch.offsets {
            let request = Parser::default().parse(rest, usize::MAX, &mut Vec::new());
            let command = rest.split_off(..request.unwrap().unwrap().len).unwrap();
            assert!(file[offset as usize..].starts_with(command));
        }
        assert!(rest.is_empty());
        commands.extend(batch.commands);
    }
    let len = reader.offset();
    Ok((commands, (!matches!(reader.tail()?, Tail::Whole | Tail::Shortened)).then_some(len)))
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    match read(file) {
        Ok((commands, Some(torn))) => {
            assert_eq!(read(&file[..torn as usize]), Ok((commands, None)))
        }
        Ok((_, None)) => {}
        Err(damage) => assert!(damage.offset <= file.len() as u64),
    }
    if let Ok(manifest) = Manifest::parse(file) {
        assert_eq!(Manifest::parse(manifest.to_string().as_bytes()), Ok(manifest));
    }
});
