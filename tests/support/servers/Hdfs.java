import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** One name node and one data node on loopback. The arguments are the data folder and the name node's port. */
public class Hdfs {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        settings.set(MiniDFSCluster.HDFS_MINIDFS_BASEDIR, arguments[0]);
        int port = Integer.parseInt(arguments[1]);
        FileSystem files = new MiniDFSCluster.Builder(settings).nameNodePort(port).build().getFileSystem();
        // pyarrow cannot set permissions, so the folder that other users may not enter is made here.
        files.create(new Path("/private/table/file")).close();
        files.setPermission(new Path("/private"), new FsPermission("700"));
        new java.io.File("ready").createNewFile();
        Thread.currentThread().join();
    }
}
