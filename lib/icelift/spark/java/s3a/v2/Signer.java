package icelift.s3a;

import java.net.URI;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.AwsSessionCredentials;
import software.amazon.awssdk.core.SdkBytes;
import software.amazon.awssdk.http.ContentStreamProvider;
import software.amazon.awssdk.http.SdkHttpRequest;
import software.amazon.awssdk.http.auth.aws.signer.AwsV4HttpSigner;
import software.amazon.awssdk.http.auth.spi.signer.AsyncSignRequest;
import software.amazon.awssdk.http.auth.spi.signer.AsyncSignedRequest;
import software.amazon.awssdk.http.auth.spi.signer.BaseSignRequest;
import software.amazon.awssdk.http.auth.spi.signer.BaseSignedRequest;
import software.amazon.awssdk.http.auth.spi.signer.HttpSigner;
import software.amazon.awssdk.http.auth.spi.signer.SignRequest;
import software.amazon.awssdk.http.auth.spi.signer.SignedRequest;
import software.amazon.awssdk.identity.spi.AwsCredentialsIdentity;
import software.amazon.awssdk.identity.spi.Identity;
import software.amazon.awssdk.services.s3.model.S3Exception;
import software.amazon.awssdk.utils.builder.Buildable;
import software.amazon.awssdk.utils.builder.ToCopyableBuilder;

/**
 * Signs the v2 SDK's requests with renewed keys, or has the agent sign them. The secret key is the agent's plan.
 * A provider of keys would not do, as Hadoop 3.4 loads those from S3A's own class path alone.
 */
public class Signer implements HttpSigner {
  private final HttpSigner standard = AwsV4HttpSigner.create();
  private RenewedKeys keys;

  @Override
  public SignedRequest sign(SignRequest request) {
    if (!isRemote(request)) {
      return standard.sign((SignRequest) withKeys(request));
    }
    return (SignedRequest) signedRemotely(request, SignedRequest.builder());
  }

  @Override
  public CompletableFuture signAsync(AsyncSignRequest request) {
    if (!isRemote(request)) {
      return standard.signAsync((AsyncSignRequest) withKeys(request));
    }
    return CompletableFuture.completedFuture(signedRemotely(request, AsyncSignedRequest.builder()));
  }

  /** Null for a bucket with keys of its own, which has us only from the defaults. */
  private static String planOf(BaseSignRequest request) {
    AwsCredentialsIdentity given = (AwsCredentialsIdentity) request.identity();
    return Agent.PLACEHOLDER.equals(given.accessKeyId()) ? given.secretAccessKey() : null;
  }

  private static boolean isRemote(BaseSignRequest request) {
    String plan = planOf(request);
    return plan != null && !RenewedKeys.areIn(plan);
  }

  private Object withKeys(BaseSignRequest request) {
    String plan = planOf(request);
    if (plan == null) {
      return request;
    }
    BaseSignRequest.Builder builder = (BaseSignRequest.Builder) ((ToCopyableBuilder) request).toBuilder();
    builder.identity(currentKeys(plan));
    return ((Buildable) builder).build();
  }

  private synchronized Identity currentKeys(String plan) {
    if (keys == null) {
      keys = new RenewedKeys(plan);
    }
    String[] now = keys.current();
    if (now[2] == null) {
      return AwsBasicCredentials.create(now[0], now[1]);
    }
    return AwsSessionCredentials.create(now[0], now[1], now[2]);
  }

  private static Object signedRemotely(BaseSignRequest request, BaseSignedRequest.Builder result) {
    SdkHttpRequest http = request.request();
    Map given = new HashMap();
    for (Object name : http.headers().keySet()) {
      given.put(name, String.join(",", (Iterable) http.headers().get(name)));
    }
    Object payload = request.payload().orElse(null);
    String body = null;
    if (payload instanceof ContentStreamProvider && http.rawQueryParameters().containsKey("delete")) {
      body = SdkBytes.fromInputStream(((ContentStreamProvider) payload).newStream()).asUtf8String();
    }
    Map signed = Agent.sign(planOf(request), http.method().name(), http.getUri().toString(), given, body);
    if (signed == null) {
      S3Exception.Builder absent = S3Exception.builder();
      absent.message("The catalog signs no listing");
      absent.statusCode(404);
      throw (RuntimeException) ((Buildable) absent).build();
    }
    result.request(changed(http, signed));
    result.payload(payload);
    return ((Buildable) result).build();
  }

  private static SdkHttpRequest changed(SdkHttpRequest http, Map signed) {
    SdkHttpRequest.Builder builder = (SdkHttpRequest.Builder) ((ToCopyableBuilder) http).toBuilder();
    Map headers = (Map) signed.get("headers");
    for (Object name : headers.keySet()) {
      builder.putHeader((String) name, (String) headers.get(name));
    }
    if (signed.containsKey("endpoint")) {
      builder.uri(URI.create((String) signed.get("endpoint")));
      builder.encodedPath((String) signed.get("path"));
      builder.rawQueryParameters((Map) signed.get("query"));
    }
    return (SdkHttpRequest) ((Buildable) builder).build();
  }
}
