use crate::laws::only_approved_calls_reach_the_server;
use crate::rig::{CALL, send};

const WITH_EXTRAS: &str = r#"{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"_meta":{"n":1.0},"name":"find","arguments":{"z":[],"rows":[{"id":7,"z":"\u00e9"}]}}}"#;

#[test]
fn a_call_loses_only_its_undeclared_members() {
    assert_eq!(send(CALL.as_bytes()).unwrap(), CALL.as_bytes());
    let expected = WITH_EXTRAS.replace(r#""z":[],"#, "").replace(r#","z":"\u00e9""#, "");
    assert_eq!(send(WITH_EXTRAS.as_bytes()).unwrap(), expected.as_bytes());
}

#[test]
fn no_cut_and_no_changed_byte_slips_a_call_through() {
    for place in 0..WITH_EXTRAS.len() {
        let mut body = WITH_EXTRAS.as_bytes().to_vec();
        only_approved_calls_reach_the_server(&body[..place]);
        for byte in [body[place] ^ 0x20, 0, 0xff].into_iter().chain(*b"\"\\{}[],:0 ") {
            body[place] = byte;
            only_approved_calls_reach_the_server(&body);
        }
    }
}
