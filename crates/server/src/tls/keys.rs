//! Private keys in PEM form, encrypted or not.

use anyhow::{Context, Result, bail, ensure};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipher, BlockDecryptMut, KeyInit, KeyIvInit};
use md5::{Digest, Md5};
use pkcs8::EncryptedPrivateKeyInfo;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

const UNDECRYPTABLE: &str = "the password is wrong, or the key's cipher is neither AES nor 3DES, or its scheme is PKCS #12's";

/// Reads the first key in `text`. No error quotes the key or the password.
pub(super) fn parse(text: &[u8], password: &[u8]) -> Result<PrivateKeyDer<'static>> {
    let sections = pem::parse_many(text).unwrap_or_default();
    let section = sections.iter().find(|section| section.tag().ends_with("PRIVATE KEY"));
    let is_encrypted = |section: &&pem::Pem| {
        section.tag().starts_with("ENCRYPTED") || section.headers().get("DEK-Info").is_some()
    };
    let Some(section) = section.filter(is_encrypted) else {
        return PrivateKeyDer::from_pem_slice(text).ok().context("no private key in PEM form");
    };
    ensure!(!password.is_empty(), "the key is encrypted, and no password is set");
    let key = match section.headers().get("DEK-Info") {
        Some(scheme) => decrypt_traditional(scheme, section.contents(), password),
        None => decrypt_pkcs8(section.contents(), password),
    };
    match key.map(PrivateKeyDer::try_from) {
        Some(Ok(key)) => Ok(key),
        _ => bail!(UNDECRYPTABLE),
    }
}

fn decrypt_pkcs8(der: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    Some(EncryptedPrivateKeyInfo::try_from(der).ok()?.decrypt(password).ok()?.as_bytes().into())
}

/// OpenSSL's form from before PKCS #8, whose `scheme` is a cipher's name, a comma and an IV.
fn decrypt_traditional(scheme: &str, data: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    let (cipher, iv) = scheme.split_once(',')?;
    let iv = base16ct::mixed::decode_vec(iv.trim()).ok()?;
    match cipher {
        "AES-128-CBC" => decrypt_cbc::<aes::Aes128>(data, password, &iv),
        "AES-192-CBC" => decrypt_cbc::<aes::Aes192>(data, password, &iv),
        "AES-256-CBC" => decrypt_cbc::<aes::Aes256>(data, password, &iv),
        "DES-EDE3-CBC" => decrypt_cbc::<des::TdesEde3>(data, password, &iv),
        _ => None,
    }
}

fn decrypt_cbc<C>(data: &[u8], password: &[u8], iv: &[u8]) -> Option<Vec<u8>>
where
    C: BlockCipher + BlockDecryptMut + KeyInit,
{
    // The key is a chain of digests, salted with the start of the IV.
    let salted = [password, iv.get(..8)?].concat();
    let first = Md5::digest(&salted);
    let key = [first, Md5::digest([&first[..], &salted].concat())].concat();
    let decryptor = cbc::Decryptor::<C>::new_from_slices(&key[..C::key_size()], iv).ok()?;
    decryptor.decrypt_padded_vec_mut::<Pkcs7>(data).ok()
}
