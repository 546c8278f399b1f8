import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * Serves Hive's own handler on one address, because Hive's main binds every interface.
 * Settings come from system properties. Janino compiles this file, so no generics or lambdas.
 */
public class Metastore {
    public static void main(String[] arguments) throws Exception {
        HiveConf conf = new HiveConf();
        // The lock tables, which Iceberg commits need. Hive 2.3.10 takes the conf, and 2.3.9 takes nothing.
        for (Method method : TxnDbUtil.class.getMethods()) {
            if (method.getName().equals("prepDb")) {
                method.invoke(null, method.getParameterCount() == 0 ? new Object[0] : new Object[] {conf});
            }
        }
        IHMSHandler handler =
            RetryingHMSHandler.getProxy(conf, new HiveMetaStore.HMSHandler("tests", conf, false), false);

        // Bound last: an open port means that the metastore is ready.
        TServerSocket socket = new TServerSocket(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])));
        TThreadPoolServer.Args options = new TThreadPoolServer.Args(socket);
        options.processor(new TSetIpAddressProcessor(handler));
        new TThreadPoolServer(options).serve();
    }
}
