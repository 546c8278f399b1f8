// Janino compiles these files, and knows neither generics nor lambdas.
package icelift.s3a;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import org.apache.hadoop.fs.s3a.auth.NoAuthWithAWSException;

/** This JVM's end of the pipe to storage/s3a_agent.py. Many threads may wait for their answers at once. */
public final class Agent implements Runnable {
  static final String PLACEHOLDER = "icelift-agent";
  static final ObjectMapper JSON = new ObjectMapper();

  private static String launchHere;
  private static String launchOnExecutors;
  private static Agent running;

  private final String launch;
  private final Process process;
  private final Map waiting = new ConcurrentHashMap();
  private volatile String lastWords = "it ended";
  private volatile boolean hasEnded;

  public static synchronized void launchHereWith(String launch) {
    launchHere = launch;
  }

  static synchronized void launchOnExecutorsWith(String launch) {
    launchOnExecutors = launch;
  }

  /** The answer, which may be an error. `purpose` is what could not be done, if there is none. */
  static Map ask(Map question, String purpose) {
    Exception failure = null;
    for (int attempt = 0; attempt < 2; attempt++) { // one that was idle may have ended just now
      try {
        return running().answer(question);
      } catch (IOException e) {
        failure = e;
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new NoAuthWithAWSException("The task was cancelled");
      }
    }
    throw new NoAuthWithAWSException("could not " + purpose + " icelift's Python (" + failure.getMessage() + ")");
  }

  /** Null if the request only asks whether a file's name is a folder's, and the catalog signs no listing. */
  static Map sign(String plan, String method, String uri, Map headers, String body) {
    Map question = new HashMap();
    question.put("plan", plan);
    question.put("method", method);
    question.put("uri", uri);
    question.put("headers", headers);
    question.put("body", body);
    Map answer = ask(question, "have a request signed by");
    if (!answer.containsKey("error")) {
      return answer;
    }
    if (Boolean.TRUE.equals(answer.get("is_refusal")) && uri.matches(".*[?&]max-keys=2(&.*)?")) {
      return null;
    }
    throw new NoAuthWithAWSException((String) answer.get("error"));
  }

  private static synchronized Agent running() throws IOException {
    String launch = launchHere != null ? launchHere : launchOnExecutors;
    if (running == null || running.hasEnded || !running.launch.equals(launch)) {
      if (running != null) {
        running.dismiss();
      }
      running = new Agent(launch);
    }
    return running;
  }

  private Agent(String launch) throws IOException {
    this.launch = launch;
    Map given = (Map) JSON.readValue(launch, Map.class);
    ProcessBuilder builder = new ProcessBuilder((List) given.get("command")).redirectErrorStream(true);
    if (given.containsKey("aws")) {
      Map variables = builder.environment();
      for (Object name : variables.keySet().toArray()) {
        if (((String) name).startsWith("AWS_")) {
          variables.remove(name);
        }
      }
      variables.putAll((Map) given.get("aws"));
    }
    this.process = builder.start();
    Thread reader = new Thread(this, "icelift-agent");
    reader.setDaemon(true);
    reader.start();
  }

  /** It answers what it has been asked, and then ends. */
  private synchronized void dismiss() {
    try {
      process.getOutputStream().close();
    } catch (IOException e) {
      process.destroy();
    }
  }

  private Map answer(Map question) throws IOException, InterruptedException {
    String id = UUID.randomUUID().toString();
    CompletableFuture answer = new CompletableFuture();
    question.put("id", id);
    waiting.put(id, answer);
    send(JSON.writeValueAsBytes(question));
    if (hasEnded) {
      answer.completeExceptionally(new IOException());
    }
    try {
      return (Map) answer.get();
    } catch (ExecutionException e) {
      throw new IOException(lastWords);
    }
  }

  private synchronized void send(byte[] line) {
    try {
      OutputStream pipe = process.getOutputStream();
      pipe.write(line);
      pipe.write('\n');
      pipe.flush();
    } catch (IOException e) {
      return; // it is ending, and the reader will say why
    }
  }

  @Override
  public void run() {
    try {
      BufferedReader lines = new BufferedReader(new InputStreamReader(process.getInputStream(), "UTF-8"));
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        if (line.startsWith("{\"id\"")) {
          Map answer = (Map) JSON.readValue(line, Map.class);
          ((CompletableFuture) waiting.remove(answer.get("id"))).complete(answer);
        } else {
          lastWords = line; // of a Python that cannot start
        }
      }
    } catch (IOException e) {
      process.destroy(); // the exception may quote an answer, and so a key
    }
    hasEnded = true;
    for (Object answer : waiting.values()) {
      ((CompletableFuture) answer).completeExceptionally(new IOException());
    }
  }
}
