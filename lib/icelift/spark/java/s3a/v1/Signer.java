package icelift.s3a;

import com.amazonaws.Request;
import com.amazonaws.SdkClientException;
import com.amazonaws.SignableRequest;
import com.amazonaws.auth.AWSCredentials;
import com.amazonaws.services.s3.model.AmazonS3Exception;
import com.amazonaws.util.SdkHttpUtils;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.util.Map;

/** Has the agent sign each request of the v1 SDK. The secret key is the agent's plan. */
public class Signer implements com.amazonaws.auth.Signer {
  @Override
  public void sign(SignableRequest signable, AWSCredentials credentials) {
    Request request = (Request) signable;
    String uri = SdkHttpUtils.appendUri(signable.getEndpoint().toString(), signable.getResourcePath(), true);
    String query = SdkHttpUtils.encodeParameters(signable);
    if (query != null) {
      uri = uri + "?" + query;
    }
    String body = null;
    if (signable.getParameters().containsKey("delete")) {
      body = textOf(signable.getContent());
    }
    String method = signable.getHttpMethod().name();
    Map signed = Agent.sign(credentials.getAWSSecretKey(), method, uri, signable.getHeaders(), body);
    if (signed == null) {
      AmazonS3Exception absent = new AmazonS3Exception("The catalog signs no listing");
      absent.setStatusCode(404);
      throw absent;
    }
    Map headers = (Map) signed.get("headers");
    for (Object name : signable.getHeaders().keySet().toArray()) {
      if (headers.containsKey(((String) name).toLowerCase(java.util.Locale.ROOT))) {
        signable.getHeaders().remove(name);
      }
    }
    signable.getHeaders().putAll(headers);
    if (signed.containsKey("endpoint")) {
      request.setEndpoint(URI.create((String) signed.get("endpoint")));
      request.setResourcePath((String) signed.get("path"));
      request.setParameters((Map) signed.get("query"));
    }
  }

  private static String textOf(InputStream content) {
    try {
      content.mark(Integer.MAX_VALUE);
      String text = new String(content.readAllBytes(), "UTF-8");
      content.reset();
      return text;
    } catch (IOException e) {
      throw new SdkClientException(e);
    }
  }
}
