TSAN_FOLDERS += tests/nfs/local
