//! Fills in and reads Kerberos's messages (RFC 4120, section 5), and wraps one for SPNEGO.

use anyhow::{Context, Result, ensure};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use picky_asn1::bit_string::BitString;
use picky_asn1::date::GeneralizedTime;
use picky_asn1::restricted_string::Ia5String;
use picky_asn1::wrapper::{Asn1SequenceOf, IntegerAsn1, OctetStringAsn1, Optional};
use picky_asn1_der::{from_bytes, to_vec};
use picky_asn1_x509::oids;
use picky_krb::constants::gss_api::AP_REQ_TOKEN_ID;
use picky_krb::constants::key_usages::{
    AP_REQ_AUTHENTICATOR, AS_REQ_TIMESTAMP, TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR,
    TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR_CKSUM,
};
use picky_krb::constants::types::{AP_REQ_MSG_TYPE, AS_REQ_MSG_TYPE, NT_PRINCIPAL, NT_SRV_INST, TGS_REQ_MSG_TYPE};
use picky_krb::data_types::{
    Authenticator, AuthenticatorInner, Checksum, EncryptedData, KerberosFlags, KerberosStringAsn1, KerberosTime,
    PaData, PaEncTsEnc, PrincipalName,
};
use picky_krb::gss_api::{ApplicationTag0, GssApiNegInit, KrbMessage, NegTokenInit};
use picky_krb::messages::{
    ApReq, ApReqInner, AsRep, AsReq, EncAsRepPart, EncKdcRepPart, EncTgsRepPart, KdcRep, KdcReq, KdcReqBody, KrbError,
    TgsRep, TgsReq,
};

use super::ticket::{AES_128, AES_256, Credential, Key, Principal, USABLE};

const VERSION: u8 = 5;
/// We ask for tickets that last this long, and the KDC may shorten them.
const LIFE: SignedDuration = SignedDuration::from_hours(10);
// These are the kinds of proof that go with a request.
const PA_TGS_REQ: u8 = 1;
const PA_ENC_TIMESTAMP: u8 = 2;
/// This kind of checksum carries GSS-API's options (RFC 4121, section 4.1.1).
const GSS_CHECKSUM: u16 = 0x8003;

pub enum Reply {
    Granted(Box<Credential>),
    /// This is the KDC's error code.
    Refused(u32),
}

/// Asks for a ticket-granting ticket. Most KDCs want the time encrypted with our key as proof, and all accept it.
pub fn login_request(client: &Principal, key: &Key, nonce: u32) -> Result<Vec<u8>> {
    let now = Timestamp::now();
    let stamp = PaEncTsEnc { patimestamp: time(now)?.into(), pausec: present(microseconds(now).into()) };
    let proof = to_vec(&encrypt(key, AS_REQ_TIMESTAMP, &to_vec(&stamp)?)?)?;
    // The reply is encrypted with our key of the first kind that we list, so we list only the one that we hold.
    let mut body = request_body(&client.granting_service(), &[key.kind], nonce)?;
    body.cname = present(name(client, NT_PRINCIPAL)?.into());
    Ok(to_vec(&AsReq::from(request(AS_REQ_MSG_TYPE, PA_ENC_TIMESTAMP, proof, body)))?)
}

/// Asks for a service's ticket. The proof is the ticket-granting ticket, tied to this request by a checksum.
pub fn ticket_request(service: &Principal, granting: &Credential, nonce: u32) -> Result<Vec<u8>> {
    let body = request_body(service, &[AES_256, AES_128], nonce)?;
    let kind = granting.key.suite.cipher().checksum_type();
    let sum =
        kind.hasher().checksum(&granting.key.bytes, TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR_CKSUM, &to_vec(&body)?)?;
    let checksum = Checksum { cksumtype: integer(u32::from(&kind)).into(), checksum: OctetStringAsn1(sum).into() };
    let proof = to_vec(&present_ticket(granting, checksum, TGS_REQ_PA_DATA_AP_REQ_AUTHENTICATOR)?)?;
    Ok(to_vec(&TgsReq::from(request(TGS_REQ_MSG_TYPE, PA_TGS_REQ, proof, body)))?)
}

/// Gives SPNEGO's first token (RFC 4178), which offers only Kerberos and so is also the last.
///
/// It delegates nothing, and does not ask the server to prove itself, which is left to TLS.
pub fn spnego_token(credential: &Credential) -> Result<Vec<u8>> {
    // This is the length of the channel bindings, sixteen zeros for no bindings, and four for no flags.
    let options = [&16_u32.to_le_bytes()[..], &[0; 20]].concat();
    let checksum = Checksum { cksumtype: integer(GSS_CHECKSUM).into(), checksum: OctetStringAsn1(options).into() };
    let krb_msg = present_ticket(credential, checksum, AP_REQ_AUTHENTICATOR)?;
    let inner = ApplicationTag0(KrbMessage { krb5_oid: oids::krb5().into(), krb5_token_id: AP_REQ_TOKEN_ID, krb_msg });
    let offer = NegTokenInit {
        mech_types: present(Asn1SequenceOf(vec![oids::krb5().into()]).into()),
        req_flags: Optional(None),
        mech_token: present(OctetStringAsn1(to_vec(&inner)?).into()),
        mech_list_mic: Optional(None),
    };
    Ok(to_vec(&ApplicationTag0(GssApiNegInit { oid: oids::spnego().into(), neg_token_init: offer.into() }))?)
}

/// Reads the answer to either request. Only the KDC could have encrypted it with `key`, and `nonce` shows it is fresh.
pub fn read_reply(reply: &[u8], key: &Key, usage: i32, nonce: u32) -> Result<Reply> {
    const UNREADABLE: &str = "the KDC's answer is not one of Kerberos 5";
    if let Ok(error) = from_bytes::<KrbError>(reply) {
        return Ok(Reply::Refused(error.0.error_code.0));
    }
    let outer = from_bytes::<AsRep>(reply).map(|one| one.0).or_else(|_| from_bytes::<TgsRep>(reply).map(|one| one.0));
    let KdcRep { crealm, cname, ticket, enc_part, .. } = outer.ok().context(UNREADABLE)?;
    let plain = key.suite.cipher().decrypt(&key.bytes, usage, &enc_part.0.cipher.0.0);
    let plain = plain.ok().context("the KDC has another key for this principal: export the keytab again")?;
    // MIT's KDC gives both replies the second tag (RFC 4120, section 5.4.2).
    let inner = from_bytes::<EncAsRepPart>(&plain).map(|one| one.0);
    let inner = inner.or_else(|_| from_bytes::<EncTgsRepPart>(&plain).map(|one| one.0));
    let inner: EncKdcRepPart = inner.ok().context(UNREADABLE)?;
    ensure!(inner.nonce.0 == integer(nonce), "the KDC's answer is to another request");

    let session = inner.key.0;
    let kind = [AES_256, AES_128].into_iter().find(|kind| session.key_type.0 == integer(*kind));
    let key = kind.and_then(|kind| Key::new(kind, &session.key_value.0.0));
    let key = key.with_context(|| format!("the KDC's session key is not {USABLE}"))?;
    let names = cname.0.name_string.0.0.iter().map(|name| name.0.to_string()).collect();
    let client = Principal { names, realm: crealm.0.0.to_string() };
    let end = timestamp(&inner.end_time.0).context(UNREADABLE)?;
    Ok(Reply::Granted(Box::new(Credential { client, ticket: ticket.0, key, end })))
}

fn request(kind: u8, proof_kind: u8, proof: Vec<u8>, body: KdcReqBody) -> KdcReq {
    let proof = PaData { padata_type: integer(proof_kind).into(), padata_data: OctetStringAsn1(proof).into() };
    KdcReq {
        pvno: integer(VERSION).into(),
        msg_type: integer(kind).into(),
        padata: present(Asn1SequenceOf(vec![proof]).into()),
        req_body: body.into(),
    }
}

fn request_body(service: &Principal, key_kinds: &[u16], nonce: u32) -> Result<KdcReqBody> {
    Ok(KdcReqBody {
        kdc_options: no_flags().into(),
        cname: Optional(None),
        realm: text(&service.realm)?.into(),
        sname: present(name(service, NT_SRV_INST)?.into()),
        from: Optional(None),
        till: time(Timestamp::now() + LIFE)?.into(),
        rtime: Optional(None),
        nonce: integer(nonce).into(),
        etype: Asn1SequenceOf(key_kinds.iter().copied().map(integer).collect()).into(),
        addresses: Optional(None),
        enc_authorization_data: Optional(None),
        additional_tickets: Optional(None),
    })
}

/// Gives a ticket with an authenticator, which is our name and the time under the ticket's session key.
fn present_ticket(credential: &Credential, checksum: Checksum, usage: i32) -> Result<ApReq> {
    let now = Timestamp::now();
    let authenticator = Authenticator::from(AuthenticatorInner {
        authenticator_vno: integer(VERSION).into(),
        crealm: text(&credential.client.realm)?.into(),
        cname: name(&credential.client, NT_PRINCIPAL)?.into(),
        cksum: present(checksum.into()),
        cusec: microseconds(now).into(),
        ctime: time(now)?.into(),
        subkey: Optional(None),
        seq_number: Optional(None),
        authorization_data: Optional(None),
    });
    Ok(ApReq::from(ApReqInner {
        pvno: integer(VERSION).into(),
        msg_type: integer(AP_REQ_MSG_TYPE).into(),
        ap_options: no_flags().into(),
        ticket: credential.ticket.clone().into(),
        authenticator: encrypt(&credential.key, usage, &to_vec(&authenticator)?)?.into(),
    }))
}

fn encrypt(key: &Key, usage: i32, plain: &[u8]) -> Result<EncryptedData> {
    let cipher = OctetStringAsn1(key.suite.cipher().encrypt(&key.bytes, usage, plain)?);
    Ok(EncryptedData { etype: integer(key.kind).into(), kvno: Optional(None), cipher: cipher.into() })
}

fn present<T>(field: T) -> Optional<Option<T>> {
    Optional(Some(field))
}

fn integer(number: impl Into<u32>) -> IntegerAsn1 {
    IntegerAsn1::from_bytes_be_unsigned(number.into().to_be_bytes().to_vec())
}

fn no_flags() -> KerberosFlags {
    BitString::with_bytes(vec![0; 4]).into()
}

fn text(text: &str) -> Result<KerberosStringAsn1> {
    Ok(Ia5String::from_string(text.to_owned()).ok().context("a principal's name must be ASCII")?.into())
}

fn name(principal: &Principal, kind: u8) -> Result<PrincipalName> {
    let names = principal.names.iter().map(|name| text(name)).collect::<Result<_>>()?;
    Ok(PrincipalName { name_type: integer(kind).into(), name_string: Asn1SequenceOf(names).into() })
}

fn microseconds(time: Timestamp) -> IntegerAsn1 {
    integer(time.subsec_microsecond().unsigned_abs())
}

fn time(time: Timestamp) -> Result<KerberosTime> {
    let utc = Offset::UTC.to_datetime(time);
    let [month, day, hour, minute, second] =
        [utc.month(), utc.day(), utc.hour(), utc.minute(), utc.second()].map(i8::unsigned_abs);
    let time = GeneralizedTime::new(utc.year().unsigned_abs(), month, day, hour, minute, second);
    Ok(time.context("this host's clock is out of range")?.into())
}

fn timestamp(time: &KerberosTime) -> Option<Timestamp> {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(u8::cast_signed);
    let utc = jiff::civil::DateTime::new(time.year().cast_signed(), month, day, hour, minute, second, 0).ok()?;
    Offset::UTC.to_timestamp(utc).ok()
}

#[cfg(test)]
mod tests {
    use picky_krb::messages::KrbErrorInner;

    use super::*;

    fn read(reply: &[u8]) -> Result<Reply> {
        read_reply(reply, &Key::new(AES_128, &[1; 16]).unwrap(), 3, 1)
    }

    /// A KDC's errors are not signed, so anything may arrive.
    #[test]
    fn an_error_with_any_one_byte_changed_or_cut_short_grants_nothing() {
        let service = Principal { names: vec!["krbtgt".to_owned()], realm: "LAB".to_owned() };
        let error = KrbError::from(KrbErrorInner {
            pvno: integer(VERSION).into(),
            msg_type: integer(30_u8).into(),
            ctime: Optional(None),
            cusec: Optional(None),
            stime: time(Timestamp::UNIX_EPOCH).unwrap().into(),
            susec: integer(1_u8).into(),
            error_code: 37.into(),
            crealm: Optional(None),
            cname: Optional(None),
            realm: text("LAB").unwrap().into(),
            sname: name(&service, NT_SRV_INST).unwrap().into(),
            e_text: Optional(None),
            e_data: Optional(None),
        });
        let whole = to_vec(&error).unwrap();
        assert!(matches!(read(&whole), Ok(Reply::Refused(37))));
        for at in 0..whole.len() {
            assert!(read(&whole[..at]).is_err());
            for byte in 0..=u8::MAX {
                let mut damaged = whole.clone();
                damaged[at] = byte;
                assert!(!matches!(read(&damaged), Ok(Reply::Granted(_))));
            }
        }
    }
}
