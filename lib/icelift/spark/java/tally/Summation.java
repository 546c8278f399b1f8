package icelift.tally;

import java.util.Collections;
import java.util.Iterator;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.catalyst.InternalRow;
import scala.Tuple2;

/** Adds up the tallies of a task's files, as JSON. In an audit, each file comes with its tallies and its entries. */
final class Summation implements FlatMapFunction {
  private final Column[] columns;

  Summation(Column[] columns) {
    this.columns = columns;
  }

  public Iterator call(Object input) {
    Tally total = new Tally(FilePass.watched(columns));
    for (Iterator files = (Iterator) input; files.hasNext(); ) {
      Object found = ((Tuple2) files.next())._2();
      if (found instanceof Tally) {
        total.add((Tally) found);
        continue;
      }
      Iterator entries = ((Iterable) ((Tuple2) found)._2()).iterator();
      Entry entry = entries.hasNext() ? new Entry((InternalRow) entries.next()) : null;
      for (Object part : (Iterable) ((Tuple2) found)._1()) {
        total.add((Tally) part);
        total.isDisputed |= entry == null || !admits(entry, (Tally) part);
      }
    }
    return Collections.singleton(total.json()).iterator();
  }

  private boolean admits(Entry entry, Tally tally) {
    for (int index = 0, place = 0; index < columns.length; index++) {
      Column column = columns[index];
      if (column.fieldId >= 0 && !entry.admits(column, tally.figures[place], tally.rows)) {
        return false;
      }
      place += column.isWatched ? 1 : 0;
    }
    return true;
  }
}
