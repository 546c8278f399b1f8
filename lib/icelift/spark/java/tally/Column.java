package icelift.tally;

import java.io.Serializable;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DecimalType;

/**
 * Where a column's values are found, and what is to be learned from them. It is public since Janino reads the constants
 * from the loaded class, where an earlier Python process has used the same JVM.
 */
public final class Column implements Serializable {
  public static final int BOOLEAN = 0, INT = 1, LONG = 2, DECIMAL = 3, FLOAT = 4, DOUBLE = 5;
  public static final int STRING = 6, BINARY = 7, LARGE_DECIMAL = 8;

  final int kind;
  final int precision;
  final int scale;
  final int ordinal;
  final boolean isConstant; // within a file, so the ordinal is into that file's own row
  final boolean isHashed;
  final boolean isTheHash; // which SQL has computed
  final boolean isWatched;
  final int fieldId; // under which entries describe it, or -1

  Column(DataType type, int ordinal, boolean isConstant, String roles, int fieldId) {
    precision = type instanceof DecimalType ? ((DecimalType) type).precision() : 0;
    scale = type instanceof DecimalType ? ((DecimalType) type).scale() : 0;
    kind = precision > 18 ? LARGE_DECIMAL : precision > 0 ? DECIMAL : kindOf(type.typeName());
    this.ordinal = ordinal;
    this.isConstant = isConstant;
    isHashed = roles.contains("hashed");
    isTheHash = roles.contains("given");
    isWatched = roles.contains("watched");
    this.fieldId = fieldId;
  }

  boolean isFloating() {
    return kind == FLOAT || kind == DOUBLE;
  }

  /** One for a null, and for a float another for -0.0. */
  int markers() {
    return !isHashed ? 0 : isFloating() ? 2 : 1;
  }

  private static int kindOf(String type) {
    switch (type) {
      case "boolean":
        return BOOLEAN;
      case "integer":
      case "date":
        return INT;
      case "long":
      case "timestamp":
      case "timestamp_ntz":
        return LONG;
      case "float":
        return FLOAT;
      case "double":
        return DOUBLE;
      case "string":
        return STRING;
      case "binary":
        return BINARY;
      default:
        throw new IllegalArgumentException("Cannot tally a column of type " + type);
    }
  }
}
