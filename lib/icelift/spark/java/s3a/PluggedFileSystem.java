package icelift.s3a;

import java.io.IOException;
import java.net.URI;
import java.nio.file.AccessDeniedException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.s3a.S3AFileSystem;

/** S3A looks for plug-ins with the loader of its own class, which on a platform's class path cannot see ours. */
public class PluggedFileSystem extends S3AFileSystem {
  @Override
  public void initialize(URI name, Configuration conf) throws IOException {
    Agent.launchOnExecutorsWith(conf.getRaw("fs.s3a.icelift.launch"));
    super.initialize(name, conf);
  }

  /** Spark lists even a single file before it reads it, and some catalogs sign no listing. */
  @Override
  public FileStatus[] listStatus(Path path) throws IOException {
    try {
      return super.listStatus(path);
    } catch (AccessDeniedException denied) {
      try {
        FileStatus status = getFileStatus(path);
        if (status.isFile()) {
          return new FileStatus[] {status};
        }
      } catch (IOException e) {
        denied.addSuppressed(e);
      }
      throw denied;
    }
  }
}
