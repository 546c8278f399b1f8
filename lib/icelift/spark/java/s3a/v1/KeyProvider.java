package icelift.s3a;

import com.amazonaws.auth.AWSCredentials;
import com.amazonaws.auth.AWSCredentialsProvider;
import com.amazonaws.auth.BasicAWSCredentials;
import com.amazonaws.auth.BasicSessionCredentials;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;

/** Renewed keys for the v1 SDK, which stops looking for a bucket's region when it is given a signer. */
public class KeyProvider implements AWSCredentialsProvider {
  private final RenewedKeys keys;

  public KeyProvider(URI bucket, Configuration conf) {
    keys = new RenewedKeys(conf.get("fs.s3a.secret.key"));
  }

  @Override
  public AWSCredentials getCredentials() {
    String[] now = keys.current();
    if (now[2] == null) {
      return new BasicAWSCredentials(now[0], now[1]);
    }
    return new BasicSessionCredentials(now[0], now[1], now[2]);
  }

  @Override
  public void refresh() {}
}
