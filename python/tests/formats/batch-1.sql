-- The state of a batch of two lambdas, as release 0.1.0 wrote it. Never edit it to make a test pass.
PRAGMA application_id = 1380803188;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE batch (
            id TEXT NOT NULL, terms TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL,
            excess_input INTEGER, excess_output INTEGER
        );
INSERT INTO "batch" VALUES('cdc927cef43c65c15fb6dd88','{"checks":"9a60d013ec94540a4e7484c9a393c5d10dba66a4dd3f0a49497683ffe5231644","evidence_column":"58d549153b54c0415cb11e35673c3bb58f1da2d846aa571273f079f5875ab7a7","model":"aaf22577f0fb6c835208ee63e2d8b56cf00ae6cc38897123b37af3b282d20eff","prompt":"a695ae693c394883aaac16b234900324c8ecabef2d0b2bbde31c10555a4bc104"}',0,0.0,NULL,NULL);
CREATE TABLE items (
            id INTEGER PRIMARY KEY, key BLOB NOT NULL, state TEXT NOT NULL DEFAULT 'pending',
            runs INTEGER NOT NULL DEFAULT 0, calls INTEGER NOT NULL DEFAULT 0,
            status TEXT, output TEXT, reasons TEXT, journal TEXT, run_id TEXT,
            in_review INTEGER NOT NULL DEFAULT 0
        );
INSERT INTO "items" VALUES(1,X'746ED64542C5B454E64B7B06821F9893','accepted',1,1,'accepted','A',NULL,NULL,'run_664402109eb67284dce4731a5f69',0);
INSERT INTO "items" VALUES(2,X'FEAB03762027963C86D9E9EED0C63D13','accepted',1,1,'accepted','B',NULL,NULL,'run_664402109e8d94f58a052bbb01ff',0);
CREATE TABLE outputs (hash BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE INDEX items_in_review ON items (id) WHERE in_review;
COMMIT;
