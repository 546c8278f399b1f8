package icelift.tally;

import java.util.HashMap;
import java.util.List;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.PairFunction;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.InputFileName;
import org.apache.spark.sql.execution.FilterExec;
import org.apache.spark.sql.execution.LeafExecNode;
import org.apache.spark.sql.execution.ProjectExec;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.StructField;
import scala.Tuple2;
import scala.collection.JavaConverters;
import scala.runtime.AbstractFunction0;

/** Plans a pass over a query whose last column is the file's name. */
public final class Tallies {
  private static final int FILE = -1, COMPUTED = -2;

  private final QueryExecution query;
  private RDD batches;
  private int[] ordinals;

  public Tallies(QueryExecution query) {
    this.query = query;
  }

  /** Takes the reader's own batches, if the query only picks columns from them, with or without a filter. */
  public void preferBatches(boolean ignoresFilter) {
    SparkPlan plan = query.sparkPlan();
    int[] found = new int[plan.schema().length()];
    for (int index = 0; index < found.length; index++) {
      found[index] = index;
    }
    while (plan instanceof ProjectExec || (ignoresFilter && plan instanceof FilterExec)) {
      if (plan instanceof ProjectExec) {
        trace((ProjectExec) plan, found);
      }
      plan = plan instanceof ProjectExec ? ((ProjectExec) plan).child() : ((FilterExec) plan).child();
    }
    for (int index = 0; index < found.length; index++) {
      if (index == found.length - 1 ? found[index] != FILE : found[index] < 0) {
        return;
      }
    }
    if (plan instanceof LeafExecNode && plan.supportsColumnar()) {
      batches = plan.executeColumnar();
      ordinals = found;
    }
  }

  /** From ordinals in the projection to those in its input. */
  private static void trace(ProjectExec project, int[] ordinals) {
    List outputs = JavaConverters.seqAsJavaList(project.projectList());
    Object[] expressions = outputs.toArray(), inputs = JavaConverters.seqAsJavaList(project.child().output()).toArray();
    HashMap places = new HashMap();
    for (int index = 0; index < inputs.length; index++) {
      places.put(((Attribute) inputs[index]).exprId(), Integer.valueOf(index));
    }
    for (int index = 0; index < ordinals.length; index++) {
      if (ordinals[index] >= 0) {
        Object named = expressions[ordinals[index]];
        Object value = named instanceof Alias ? (Object) ((Alias) named).child() : named;
        if (value instanceof Attribute) {
          ordinals[index] = ((Integer) places.get(((Attribute) value).exprId())).intValue();
        } else {
          ordinals[index] = value instanceof InputFileName ? FILE : COMPUTED;
        }
      }
    }
  }

  /**
   * JSON for each task. `uses` has a line for each column: its ordinal, its roles and its field id. A negative ordinal
   * is into `constants`, which has a row for each file. With `entries`, `groups` tasks audit the files.
   */
  public RDD run(String uses, QueryExecution constants, QueryExecution entries, int groups) {
    Column[] columns = columns(uses.split("\n"), constants);
    JavaRDD input = (batches == null ? query.toRdd() : batches).toJavaRDD();
    FilePass pass = new FilePass(columns, constants == null ? null : sent(constants, input));
    JavaPairRDD files = input.mapPartitionsToPair(pass);
    if (entries != null) {
      files = files.cogroup(entries.toRdd().toJavaRDD().mapToPair(new ByFile()), groups);
    }
    return files.mapPartitions(new Summation(columns)).rdd();
  }

  /** With the session's settings, which a job that is no query would not take to the executors. */
  public JavaFutureAction start(RDD passes) {
    return (JavaFutureAction) SQLExecution.withSQLConfPropagated(query.sparkSession(), new Start(passes));
  }

  private Column[] columns(String[] uses, QueryExecution constants) {
    StructField[] stored = query.analyzed().schema().fields();
    StructField[] fixed = constants == null ? null : constants.analyzed().schema().fields();
    Column[] columns = new Column[uses.length];
    for (int index = 0; index < uses.length; index++) {
      String[] use = uses[index].split(" ");
      int ordinal = Integer.parseInt(use[0]), fieldId = Integer.parseInt(use[2]);
      if (ordinal < 0) {
        columns[index] = new Column(fixed[-ordinal].dataType(), -ordinal, true, use[1], fieldId);
      } else {
        int place = batches == null ? ordinal : ordinals[ordinal];
        columns[index] = new Column(stored[ordinal].dataType(), place, false, use[1], fieldId);
      }
    }
    return columns;
  }

  private static Broadcast sent(QueryExecution constants, JavaRDD input) {
    HashMap byFile = new HashMap();
    for (InternalRow row : constants.executedPlan().executeCollect()) {
      byFile.put(row.getString(0), row);
    }
    return new JavaSparkContext(input.context()).broadcast(byFile);
  }

  private static final class Start extends AbstractFunction0 {
    private final RDD passes;

    Start(RDD passes) {
      this.passes = passes;
    }

    public Object apply() {
      return passes.toJavaRDD().collectAsync();
    }
  }

  private static final class ByFile implements PairFunction {
    public Tuple2 call(Object row) {
      return new Tuple2(((InternalRow) row).getString(0), ((InternalRow) row).copy());
    }
  }
}
