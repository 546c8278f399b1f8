package icelift.s3a;

import java.io.IOException;
import java.util.Base64;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.fs.s3a.auth.NoAuthWithAWSException;

/** The keys that the driver sent, and once those are due, what the agent gives. */
final class RenewedKeys {
  private static final double RETRY_SECONDS = 30;
  private static final double IN_FLIGHT_SECONDS = 2;

  private final String plan;
  private Map lease;

  RenewedKeys(String secret) {
    String[] parts = secret.split(":");
    plan = parts[0];
    try {
      lease = (Map) Agent.JSON.readValue(Base64.getDecoder().decode(parts[1]), Map.class);
    } catch (IOException e) {
      throw new NoAuthWithAWSException("fs.s3a.secret.key is not as icelift set it");
    }
  }

  static boolean areIn(String secret) {
    return secret.contains(":");
  }

  /** The access key, the secret key, and the session token or null. */
  synchronized String[] current() {
    if (secondsUntil("renew_at") <= 0) {
      renew();
    }
    return new String[] {
      (String) lease.get("access_key_id"), (String) lease.get("secret_access_key"), (String) lease.get("session_token")
    };
  }

  private void renew() {
    Map question = new HashMap();
    question.put("plan", plan);
    question.put("lease", lease);
    try {
      Map answer = Agent.ask(question, "renew the credentials from");
      if (answer.containsKey("error")) {
        throw new NoAuthWithAWSException((String) answer.get("error"));
      }
      lease = answer;
    } catch (NoAuthWithAWSException e) {
      double left = secondsUntil("expires_at");
      if (left < IN_FLIGHT_SECONDS) {
        throw e;
      }
      lease.put("renew_at", Double.valueOf(System.currentTimeMillis() / 1000.0 + Math.min(RETRY_SECONDS, left / 4)));
    }
  }

  private double secondsUntil(String moment) {
    Number at = (Number) lease.get(moment);
    return at == null ? Double.POSITIVE_INFINITY : at.doubleValue() - System.currentTimeMillis() / 1000.0;
  }
}
