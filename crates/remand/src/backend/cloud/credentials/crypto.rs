//! The cryptography that `reqsign` asks for, on `ring`, which TLS has brought already.

use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Error, Result};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use ring::{digest, hmac, rand};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

#[derive(Debug)]
pub(super) struct Ring;

impl CryptoProvider for Ring {
    /// AWS names the files of its SSO cache by it.
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let key = match PrivateKeyDer::from_pem_slice(pem) {
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
            _ => None,
        };
        let key =
            key.ok_or_else(|| Error::config_invalid("`private_key` is no RSA key of 2048 bits or more in PEM"))?;
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &rand::SystemRandom::new(), message, &mut signature)
            .map_err(|_| Error::unexpected("`private_key` could not sign"))?;
        Ok(signature)
    }
}

fn array<const N: usize>(digest: impl AsRef<[u8]>) -> Result<[u8; N]> {
    digest.as_ref().try_into().map_err(|_| Error::unexpected("a digest has the wrong length"))
}
