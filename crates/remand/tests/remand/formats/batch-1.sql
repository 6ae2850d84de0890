PRAGMA application_id = 1380803188;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE batch (
            id TEXT NOT NULL, terms TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL,
            excess_input INTEGER, excess_output INTEGER
        );
INSERT INTO "batch" VALUES('ebe65e27170acf67a127d81a','{"checks":"7aeda48c577b4a0f9ffe0fd6aace9293fb9d29157469b4e190e13f5ede2a7a9e","evidence_column":"9496ff34ce2a980b445a7dc5e010cda0f61042fb766dddd95eb25d07a3e729e6","grounding":"323807966c2ff41b59c7ec226fe565624422fc3733cd255762d328550327681c","model":"0583373d713721fde273387123abca9bc1c6f7256c16965bde0ea2462cb3446f","prompt":"cd4ad83f4b15d55816c96f036dc6ca8dcdf01f3e2a44d7f96a7295f117c6aac5","show_evidence":"909e721ab6688df9b1d74145266dbd176f52315a876b7da546551c58778dbd78","tools":"f850fa626fb1f25674d6b76a8ff82b3289460e498e14d5d1f8ed9e2498e69b6b"}',30,0.0,0,4);
CREATE TABLE items (
            id INTEGER PRIMARY KEY, key BLOB NOT NULL, state TEXT NOT NULL DEFAULT 'pending',
            runs INTEGER NOT NULL DEFAULT 0, calls INTEGER NOT NULL DEFAULT 0,
            status TEXT, output TEXT, reasons TEXT, journal TEXT, run_id TEXT,
            in_review INTEGER NOT NULL DEFAULT 0
        );
INSERT INTO "items" VALUES(1,X'10BF4253DD4B40CEEDC0FAA36EE20CC2','accepted',1,1,'accepted','4',NULL,NULL,'run_66416983a3f752bc625a73e1a808',0);
INSERT INTO "items" VALUES(2,X'B0DA3B6615B02DBA59815E0383F3190C','rejected',1,1,'rejected',NULL,'["The answer does not contain \"4\". Include it."]','{"finished":[],"replies":[],"failures":null,"tools":[],"error":[0,"The answer does not contain \"4\". Include it."]}','run_66416983aa2ee6efcf45cb39de15',0);
INSERT INTO "items" VALUES(3,X'B8A1FCAF3B7A0080EC5B541604B35937','pending',1,2,NULL,NULL,NULL,'{"finished":[],"replies":[{"place":14873317728692045602,"model":"lab/small","turn":{"text":"","calls":[{"id":"call_1tbtjnx0ZPD6KWUU7SStIhq8","name":"pay","arguments":"{\"amount\":5}"}]},"is_paused":false}],"failures":null,"tools":[[0,{"id":"call_1tbtjnx0ZPD6KWUU7SStIhq8","name":"pay","arguments":"{\"amount\":5}","result":{"outcome":"ran","text":"receipt 1"}}]],"error":null}','run_66416983af5595324b4d1068aa9c',0);
CREATE TABLE outputs (hash BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE INDEX items_in_review ON items (id) WHERE in_review;
COMMIT;
