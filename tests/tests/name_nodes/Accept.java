import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import org.ietf.jgss.GSSContext;
import org.ietf.jgss.GSSCredential;
import org.ietf.jgss.GSSException;
import org.ietf.jgss.GSSManager;
import org.ietf.jgss.Oid;

/** Judges one SPNEGO token a line with Java's GSS-API, as a NameNode does. Prints the client's name, or why not. */
public final class Accept {
  private Accept() {}

  public static void main(String[] args) throws IOException, GSSException {
    GSSManager manager = GSSManager.getInstance();
    Oid spnego = new Oid("1.3.6.1.5.5.2");
    GSSCredential own = manager.createCredential(null, GSSCredential.INDEFINITE_LIFETIME, spnego, GSSCredential.ACCEPT_ONLY);
    BufferedReader tokens = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
    System.out.println("ready");
    for (String line = tokens.readLine(); line != null; line = tokens.readLine()) {
      byte[] token = Base64.getDecoder().decode(line);
      try {
        GSSContext context = manager.createContext(own);
        context.acceptSecContext(token, 0, token.length);
        System.out.println(context.isEstablished() ? context.getSrcName() : "unfinished");
      } catch (GSSException refusal) {
        System.out.println(refusal.getMessage());
      }
    }
  }
}
