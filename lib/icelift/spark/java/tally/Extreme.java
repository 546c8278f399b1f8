package icelift.tally;

import java.io.Serializable;

/** A column's lowest or highest value, and how many rows and files hold it. */
final class Extreme implements Serializable {
  final byte[] key;
  final long rows;
  final long files;

  Extreme(byte[] key, long rows, long files) {
    this.key = key;
    this.rows = rows;
    this.files = files;
  }

  /** The lower of the two with a `direction` of -1, and the higher with 1. Null stands for no value. */
  static Extreme further(int direction, Extreme first, Extreme second) {
    if (first == null || second == null) {
      return first == null ? second : first;
    }
    int order = direction * Keys.compare(first.key, second.key);
    if (order == 0) {
      return new Extreme(first.key, first.rows + second.rows, first.files + second.files);
    }
    return order > 0 ? first : second;
  }

  static String json(Extreme one) {
    if (one == null) {
      return "null";
    }
    StringBuilder hex = new StringBuilder();
    for (int index = 0; index < one.key.length; index++) {
      hex.append(Character.forDigit((one.key[index] >> 4) & 15, 16));
      hex.append(Character.forDigit(one.key[index] & 15, 16));
    }
    return "[\"" + hex + "\", " + one.rows + ", " + one.files + "]";
  }
}
