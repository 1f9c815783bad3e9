//! Parquet's intervals, of which the Arrow reader keeps only the days and the time.

use std::sync::Arc;

use parquet::basic::ConvertedType;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::FixedLenByteArrayType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::error::{Error, Fault};
use crate::io::SharedFile;

pub(super) fn refuse_months(file: &SharedFile, chunk: &ColumnChunkMetaData, rows: usize) -> Result<(), Fault> {
    if chunk.column_descr().converted_type() != ConvertedType::INTERVAL {
        return Ok(());
    }
    let pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, rows, None)?;
    let mut reader = ColumnReaderImpl::<FixedLenByteArrayType>::new(chunk.column_descr_ptr(), Box::new(pages));
    loop {
        let mut values = Vec::new();
        if reader.read_records(4096, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut values)?.0 == 0 {
            return Ok(());
        }
        if values.iter().any(|value| !value.data().starts_with(&[0; 4])) {
            let error = Error::data(format!(
                "{:?} has intervals of months, which cannot be read",
                chunk.column_path().string()
            ));
            return Err(error.hint("`remove` the field, or save it as text").into());
        }
    }
}
