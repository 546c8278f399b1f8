package icelift.tally;

import java.io.Serializable;

/** The checksum of some rows, and the figures of their watched columns. */
final class Tally implements Serializable {
  long rows;
  long high;
  long low;
  boolean isDisputed; // by a file's entry
  final Figures[] figures;

  Tally(int watched) {
    figures = new Figures[watched];
    for (int index = 0; index < watched; index++) {
      figures[index] = new Figures();
    }
  }

  void add(Tally other) {
    rows += other.rows;
    high += other.high;
    low += other.low;
    for (int index = 0; index < figures.length; index++) {
      figures[index].add(other.figures[index]);
    }
  }

  String json() {
    StringBuilder text = new StringBuilder("[[" + rows + ", " + high + ", " + low + "], " + isDisputed);
    for (int index = 0; index < figures.length; index++) {
      text.append(", ").append(figures[index].json());
    }
    return text.append("]").toString();
  }
}
