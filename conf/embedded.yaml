# The embedded catalog. Pass this file with --config; flags win over it.
# Relative paths start from this file's folder.
warehouse: ../icelift-warehouse
state: ../icelift-warehouse/_icelift
# jars: /opt/icelift/jars
