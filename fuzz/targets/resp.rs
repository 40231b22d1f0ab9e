//! The request parser gives the same requests, and the same error, however its input is cut up.

#![no_main]

use slotwise_resp::{Parser, ProtocolError, Reply, RequestPrefix};

const MAX_BULK_LEN: usize = 1 << 20;

type Words = Vec<Vec<u8>>;

/// Parses `input` as it arrives `step` bytes at a time.
fn requests(input: &[u8], step: usize) -> (Vec<Words>, Option<ProtocolError>) {
    let (mut parser, mut args, mut requests) = (Parser::default(), Vec::new(), Vec::new());
    let (mut start, mut end, mut prefix) = (0, 0, None::<RequestPrefix>);
    loop {
        match parser.parse(&input[start..end], MAX_BULK_LEN, &mut args) {
            Ok(Some(request)) => {
                let (rest, mut alike) = (&input[start..end], Vec::new());
                if let Some(len) = prefix.and_then(|prefix| prefix.parse(rest, &mut alike)) {
                    assert_eq!((len, &alike), (request.len, &args));
                }
                prefix = RequestPrefix::of(rest, MAX_BULK_LEN);
                start += request.len;
                let words =
                    request.inline.unwrap_or_else(|| args.iter().map(|arg| arg.to_vec()).collect());
                requests.push(words);
            }
            Ok(None) if end < input.len() => end = input.len().min(end + step),
            Ok(None) => return (requests, None),
            Err(error) => return (requests, Some(error)),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = requests(input, input.len());
    assert_eq!(whole, requests(input, 1 + input.len() % 7));

    let mut encoded = Reply::default();
    whole.0.iter().for_each(|words| encoded.bulks(words));
    let encoded = encoded.as_bytes();
    assert_eq!(requests(encoded, encoded.len()), (whole.0, None));
});
