package icelift.tally;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.spark.api.java.function.PairFlatMapFunction;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.InputFileBlockHolder;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.unsafe.types.UTF8String;
import scala.Tuple2;

/** From a task's batches or rows to a tally for each file. A row ends in its file's name, and a batch has one file. */
final class FilePass implements PairFlatMapFunction {
  private final Column[] columns;
  private final Broadcast constants; // each file's row by its name, or null

  FilePass(Column[] columns, Broadcast constants) {
    this.columns = columns;
    this.constants = constants;
  }

  public Iterator call(Object input) {
    RowHashes hashes = new RowHashes(markers());
    ColumnPass[] passes = new ColumnPass[columns.length];
    for (int index = 0, marker = 0; index < columns.length; marker += columns[index++].markers()) {
      passes[index] = new ColumnPass(columns[index], hashes, marker);
    }
    List found = new ArrayList();
    UTF8String file = null;
    InternalRow own = null;
    Tally tally = null;
    for (Iterator items = (Iterator) input; items.hasNext(); ) {
      Object item = items.next();
      InternalRow row = item instanceof InternalRow ? (InternalRow) item : null;
      UTF8String name = row == null ? InputFileBlockHolder.getInputFilePath() : row.getUTF8String(row.numFields() - 1);
      if (!name.equals(file)) {
        finish(tally, passes);
        file = UTF8String.fromString(name.toString());
        own = constants == null ? null : (InternalRow) ((Map) constants.value()).get(name.toString());
        tally = new Tally(watched(columns));
        found.add(new Tuple2(name.toString(), tally));
      }
      int rows = row == null ? ((ColumnarBatch) item).numRows() : 1;
      hashes.start(rows);
      for (int index = 0; index < passes.length; index++) {
        Column column = columns[index];
        if (column.isConstant || row != null) {
          passes[index].take(column.isConstant ? own : row, rows);
        } else {
          passes[index].take(((ColumnarBatch) item).column(column.ordinal), rows);
        }
      }
      hashes.addTo(tally, rows);
    }
    finish(tally, passes);
    return found.iterator();
  }

  static int watched(Column[] columns) {
    int count = 0;
    for (int index = 0; index < columns.length; index++) {
      count += columns[index].isWatched ? 1 : 0;
    }
    return count;
  }

  private int markers() {
    int count = 0;
    for (int index = 0; index < columns.length; index++) {
      count += columns[index].markers();
    }
    return count;
  }

  private static void finish(Tally tally, ColumnPass[] passes) {
    for (int index = 0, place = 0; tally != null && index < passes.length; index++) {
      if (passes[index].column.isWatched) {
        tally.figures[place++] = passes[index].finish();
      }
    }
  }
}
