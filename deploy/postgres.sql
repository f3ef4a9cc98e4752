-- For psql, once, as the server's administrator, with DATABASE_PASSWORD in the environment.
\getenv password DATABASE_PASSWORD
CREATE ROLE vestige LOGIN PASSWORD :'password';
CREATE DATABASE vestige OWNER vestige;
\connect vestige
CREATE EXTENSION vector;

-- To clear the log of deleted vectors, and to search the server's files for them.
GRANT pg_checkpoint, pg_monitor TO vestige;
GRANT EXECUTE ON FUNCTION pg_switch_wal, pg_ls_dir(text),
    pg_read_binary_file(text, bigint, bigint, boolean) TO vestige;
