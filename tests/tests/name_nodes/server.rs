//! A stand-in for a NameNode's WebHDFS, over HTTPS.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::NamedTempFile;

pub const BLOCK: i64 = 1_073_741_999;
/// Every good answer has this word in its block token, often enough that no dump of its bytes can split them all.
pub const SECRET: &str = "sesame";

pub struct NameNode {
    pub url: String,
    /// This PEM file has the certificate, which has signed itself.
    ca: NamedTempFile,
}

pub type Answer = (u16, String);

pub fn blocks() -> Answer {
    let token = SECRET.repeat(20);
    let block = format!(r#"{{"blockId":{BLOCK},"numBytes":5,"blockPoolId":"BP-1-10.0.0.1-1"}}"#);
    let entry = format!(r#"{{"block":{block},"blockToken":{{"urlString":"{token}"}},"locations":[]}}"#);
    (200, format!(r#"{{"LocatedBlocks":{{"locatedBlocks":[{entry}]}}}}"#))
}

pub fn certificate_for(name: &str) -> CertificateParams {
    CertificateParams::new([name.to_owned()]).unwrap()
}

impl NameNode {
    /// `answer` is given the lines of each request's head.
    pub fn start(about: &CertificateParams, mut answer: impl FnMut(&[String]) -> Answer + Send + 'static) -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = about.self_signed(&key).unwrap();
        let mut ca = NamedTempFile::new().unwrap();
        write!(ca, "Alias name: nn\r\n\r\n{}", certificate.pem().replace('\n', "\r\n")).unwrap();
        #[expect(deprecated, reason = "ring is the only provider that is built")]
        let config = ServerConfig::builder().with_no_client_auth();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config = Arc::new(config.with_single_cert(vec![certificate.into()], key.into()).unwrap());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://127.0.0.1:{}", listener.local_addr().unwrap().port());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                // A client that does not trust us hangs up.
                let _ = serve(socket, &config, &mut answer);
            }
        });
        Self { url, ca }
    }

    pub fn ca(&self) -> &str {
        self.ca.path().to_str().unwrap()
    }

    /// The options of an agent that trusts this NameNode.
    pub fn options(&self) -> String {
        format!("--namenode {} --namenode-ca {}", self.url, self.ca())
    }
}

fn serve(
    socket: TcpStream,
    config: &Arc<ServerConfig>,
    answer: &mut impl FnMut(&[String]) -> Answer,
) -> io::Result<()> {
    let mut stream = StreamOwned::new(ServerConnection::new(Arc::clone(config)).unwrap(), socket);
    let lines = BufReader::new(&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let (status, body) = answer(&lines.collect::<io::Result<Vec<_>>>()?);
    write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    stream.flush()
}
