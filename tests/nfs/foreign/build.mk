TSAN_FOLDERS += tests/nfs/foreign
